"""Every constant that shapes a verdict: what it is for, and what was measured.

There is one setting for all mail. "Stream" figures are the mean 1-ROCA% of
`benchmarks/accuracy.py`. "Lived" figures are spam caught and good mail lost in a one-process sketch
of `benchmarks/live.py`, on seeds that docs/benchmarks.md does not report. They compare two values
of one constant, the others being as they then were. Timings are in daemon/policy.py.
"""

# The margin model's score. Stored weights were fitted under these, so they cannot change alone.
# They were chosen together on the five streams, where they give 0.057.

DEFAULT_ALPHA = 0.1  # the pseudocount
NAIVE_SHARE = 0.45  # of the naive part. 0.3 and 0.7 lived within two points of it.
FEWEST_KNOWN = 20
FEWEST_TOKENS = 10  # averaging over fewer would let a word or two decide
BASE_VALUE = 0.5
VALUE_OF_CONTRAST = 0.75  # a token's value, and what telling labels apart adds
WEAR = 10  # how fast a token loses value by use. At 3, a quarter more good mail was lost.

# The weight that a lesson earns.

STEP = 1.7
LARGEST_STEP = 3.0  # a step of 1.0 gave 0.061 on the streams, against 0.059
# Between refits, a label that the model contradicts by this margin is likelier a slip than a
# lesson.
SLIP_MARGIN = 1.0
SLIP_STEEPNESS = 5
# A small ledger is replayed until about this many lessons were given, which steadies its weights.
# Lived: two points more caught at equal loss in a young mailbox with much spam, and none elsewhere.
FEWEST_REPLAYED = 600
MOST_PASSES = 5

# Calibration.

# The prior that holds a fit on few messages. Lived: centred on 5, it caught 4 points more in a
# young mailbox's first week, and lost a quarter more good mail.
DEFAULT_SLOPE = 3.0
SLOPE_PRECISION = 0.3
BIAS_PRECISION = 0.6
LEAST_SLOPE = 1.0  # so that a correction can always be pressed past the cutoff
# One spam to four good messages, whatever mix was taught. Lived, in a settled mailbox: one to two
# caught 95% and lost 0.17%, and one to four caught 93% and lost 0.12%.
ASSUMED_SPAM_SHARE = 0.2

# Doubt.

# The share of wrong labels to expect, and how many messages that belief is worth. Fitting the share
# for spam as well as for ham took the streams with 3% flipped labels from 0.134 to 0.107.
SLIP_RATE = 0.005
SLIP_RATE_MESSAGES = 50
# A weak label is set aside if it is this likely to be wrong. Unusual good mail protects its kind,
# so one half is too eager. Lived: 0.7 served a dirty mailbox better, and 0.9 a young one.
DOUBT_CUTOFF = 0.75
# Later rounds take only a doubt this sure as settled. Lesser ones would confirm themselves, steepen
# the slope, and lose more good mail.
SURE_DOUBT = 0.98
# The fit is repeated while more than this share of the labels were just set aside.
SETTLED_SHARE = 0.01
MOST_DOUBT_ROUNDS = 4
# Mail that was read and kept teaches ham only below this probability of spam. Lived, in a young
# mailbox: with no limit 73% was caught and 0.07% lost, and at 0.2, 82% and 0.17%.
INFER_HAM_BELOW = 0.7
# A folder is left out if this share of a sample scores as spam, and mentioned from the second.
# Folders of spam scored 55 to 90%, and two of advertising that the owner wanted 47 and 55%.
SPAM_FOLDER_SHARE = 0.6
SUSPECT_FOLDER_SHARE = 0.3
FEWEST_AUDITED = 10

# Mail that we junked below this probability is offered for review.
CLOSE_CALL = 0.99

# Readiness.

FEWEST_GOOD = 80
FEWEST_OF_LABEL = 10  # the lived young mailboxes start near here
# The textbook models are not calibrated, and need more. With 20 ham, 7% of good mail was junked.
TEXTBOOK_FEWEST_GOOD = 200
TEXTBOOK_FEWEST_SPAM = 20
LABEL_CUTOFF = 0.8  # the probability at which good mail leaves the inbox for another label
WEAK_CATCH = 0.8
AMPLE_GOOD = 500
AMPLE_SPAM = 50  # below any, `status` says what would help
# Unsure mail is spam if it shares this much with one of the latest spam that a person junked.
# With 0 to 100 ham learned, that found 94% of copies with a tenth of their words changed, and no
# good message in 117,000 tries.
NEAR_COPY_OVERLAP = 0.7
NEAR_COPY_LESSONS = 200
# Once the model is ready, the probability of spam must reach this too. The copies that pressing
# left short of the cutoff were at 0.87 or more.
NEAR_COPY_CHANCE = 0.8

# A site model under the user's. Lived from a young start, for a site of related mail: untempered by
# the user's good mail, 92% was caught in week 1 and 0.20% lost; tempered, 86% and 0.16%.
# Beside an unrelated site, 20 good messages were lost without it, 12 with it, and 11 with no site.

SITE_HALVED_AT = 30  # the user's spam. At 100, two points more were caught, and 0.17% lost.
# A rebuilt site takes this many lessons of a label from any user, whatever share that is.
LEAST_FROM_A_USER = 10

# Senders. No public corpus has an owner's sent mail beside their spam, so these are judged, not
# measured. Each shift is added to the log odds of spam, for which 0.95 is 2.9.

REPEAT_SPAMMER_JUNKINGS = 2  # by hand, with no mail kept, make a sender's mail spam
REPLY_SHIFT = -3.0  # no pass, since list archives publish Message-IDs
# Small, as forges, networks and lists write under people's names, and lists break DMARC.
BORROWED_NAME_SHIFT = 1.5
DMARC_FAIL_SHIFT = 1.5
FORGED_SHIFT = 2.5  # not enough to junk mail whose words leave the odds even

# Corrections. One is pressed until its verdict holds at these cutoffs, which lie past the usual
# ones.

BOOST_SPAM_CUTOFF = 0.97
BOOST_HAM_CUTOFF = 0.15
# In the units of a step. Without a top, corrections that contradict would outbid each other.
LEAST_BOOST = 0.1
MOST_WEIGHT = 15.0

# When to refit.

REFIT_SHARE = 0.1  # of any one label's messages. Lived: 0.2 lost a quarter more good mail.
# Pressing drags other scores along, so a correction counts as this many further changes.
# Lived: a fifth to a third less good mail lost in settled and dirty mailboxes.
CORRECTION_CHANGES = 4

# The padding guard. A message's alarm is the pull of its strongest spam tokens, and a part of
# the lead that a good label has all the same.

STRONGEST_TOKENS = 10
NAIVE_ALARM = 0.1
FEWEST_PADDED = 120
# Mail is unsure if its alarm exceeds that of this share of good mail. Padded spam called ham in the
# worst of four corpora, and good mail unsure on average: 32% and 5% at 0.98 with no part for the
# lead; 7% and 13% at 0.91 with none; 7% and 9% as here.
ALARM_QUANTILE = 0.95
LEAD_ALARM = 0.3
UNVOUCHED_SHARE = 0.2  # with fewer such tokens, it is a near copy of a correction, and passes
