"""Every constant that shapes a verdict, and why it has its value. Timings are in daemon/.

One setting serves all mail. Each constant is *measured*, or *judged* from a reason.

"Lived" figures are from benchmarks/simulate.py, with one constant changed. They give the spam
caught, and the good messages lost out of 15,728. With nothing changed, that is 76% and 22.
"Stream" figures are the mean 1-ROCA% of benchmarks/accuracy.py. docs/benchmarks.md has both
commands, under "Trying a constant".
"""

# The margin model's score. Stored weights were fitted under these, so they cannot change alone.

# The pseudocount. Measured: lived at 0.5, 72% and 18.
DEFAULT_ALPHA = 0.1
# How much the naive part counts. Measured: lived without it, 73% and 21.
NAIVE_SHARE = 0.45
# A score is averaged over no fewer tokens. Judged: a word or two should not decide a short text.
FEWEST_KNOWN = 20
FEWEST_TOKENS = 10
# A token's value, and what telling labels apart adds to it. Measured: lived with a base of 1.5,
# 76% and 26; with nothing added, 65% and 10.
BASE_VALUE = 0.5
VALUE_OF_CONTRAST = 0.75
# How fast a token loses value by use. Measured: lived at 0, 75% and 56.
WEAR = 10
# The shares of the text, the header and the structure. Measured: the spamassassin stream makes an
# eighth more ranking errors as one zone. A zone with fewer tokens gets less than its share. Judged.
ZONE_SHARES = (2.0, 1.0, 1.0)
FEWEST_IN_ZONE = 30

# The weight that a lesson earns.

# Measured: lived with a step of 1, 74% and 22; with no limit, 75% and 19.
STEP = 1.7
LARGEST_STEP = 3.0
# A label that the model contradicts by this margin is likelier a slip than a lesson.
# Measured: the streams with 3% of labels flipped give 0.10, and 0.19 without this.
SLIP_MARGIN = 1.0
SLIP_STEEPNESS = 5

# Calibration.

# The prior that holds a fit on few messages. Measured: lived with a slope of 5, 79% and 26; with a
# tenth of the slope's precision, 80% and 34; with a tenth of the bias's, 77% and 23.
DEFAULT_SLOPE = 3.0
SLOPE_PRECISION = 0.3
BIAS_PRECISION = 0.6
# Judged: with a flatter slope, a correction could not be boosted past the cutoff.
LEAST_SLOPE = 1.0
# Of new mail, whatever mix was taught. Measured: lived at a third, 81% and 37.
ASSUMED_SPAM_SHARE = 0.2

# Wrong labels.

# The share to expect, and how many messages that belief is worth. Measured: lived at 0.02, 77% and
# 25; worth 500 messages, 75% and 19.
SLIP_RATE = 0.005
SLIP_RATE_MESSAGES = 50
# A weak label is set aside if it is this likely to be wrong. Measured: lived at 0.5, 76% and 24;
# with none set aside, 74% and 20, and a quarter more ranking errors.
DOUBT_CUTOFF = 0.75
# A doubt this sure stands in later rounds. Measured: lived, much the same, but without it 12 old
# spam among 200 ham, beside 60 in Junk, flatten the slope until nothing is caught.
SURE_DOUBT = 0.98
# The fit is repeated while more than this share of the labels were just set aside. Measured: lived
# with one round, 80% and 110.
SETTLED_SHARE = 0.01
MOST_DOUBT_ROUNDS = 4
# Mail that was read and kept teaches ham only below this probability of spam. Measured: in young
# mailboxes with much spam (--spam-heavy), 64% is caught, and 60% with no limit.
INFER_HAM_BELOW = 0.7
# A folder is left out if this share of a sample scores as spam, and mentioned from the second.
# Judged: folders of spam scored 55 to 90%, and two of advertising that the owner wanted 47 and 55%.
SPAM_FOLDER_SHARE = 0.6
SUSPECT_FOLDER_SHARE = 0.3
FEWEST_AUDITED = 10

# Readiness.

# Measured: lived with 200 good messages, 59% and 12; with 20 of a label, no different.
FEWEST_GOOD = 80
FEWEST_OF_LABEL = 10
# Judged: the textbook models are not calibrated. With 20 ham, they junked 7% of good mail.
TEXTBOOK_FEWEST_GOOD = 200
TEXTBOOK_FEWEST_SPAM = 20
# The probability at which good mail leaves the inbox for another label. Judged.
LABEL_CUTOFF = 0.8
# Below any of these, `status` says what would help. Judged.
WEAK_CATCH = 0.8
AMPLE_GOOD = 500
AMPLE_SPAM = 50

# Near copies. Judged: they change no lived figure, but an owner who junks a message expects its
# twin to follow it, even on the first day.

# Unsure mail is spam if it shares this much with one of the latest spam that a person junked.
# With 0 to 100 ham learned, that found 94% of copies with a tenth of their words changed, and no
# good message in 117,000 tries.
NEAR_COPY_OVERLAP = 0.7
NEAR_COPY_LESSONS = 200
# Of those, so many must be in no good mail.
NEAR_COPY_TOKENS = 3
# Once the model is ready, the probability of spam must reach this too. The copies that boosting
# left short of the cutoff were at 0.87 or more.
NEAR_COPY_CHANCE = 0.8

# A site model under the user's. Judged; docs/benchmarks.md has what these give.

# The site's weight is halved once the user has taught this much spam.
SITE_HALVED_AT = 30
# A rebuilt site takes this many lessons of a label from any user, whatever share that is.
LEAST_FROM_A_USER = 10

# Signs. Each weight is added to the log odds of spam, for which 0.95 is 2.9. These are the centres
# of the priors, and each refit moves them to suit the owner's mail. Measured: benchmarks/signs.py
# prints the first ten, from mail2025 and spamassassin.

BUILD_WEIGHTS = {
    "name-in-domain": -1.6,
    "subdomain": -1.1,
    "two-signers": -1.2,
    "own-links": -0.5,
    "mixed-images": -0.4,
    "many-links": -1.4,
    "many-images": -1.0,
    "large-html": -0.8,
}
SIGN_WEIGHTS = BUILD_WEIGHTS | {
    "familiar-sender": -3.4,
    "only-spam-before": 2.4,
    # Judged, since no public corpus has an owner's sent mail beside their spam.
    "reply": -3.0,  # no pass, since list archives publish Message-IDs
    "borrowed-name": 1.5,  # small, as forges, networks and lists write under people's names
    "dmarc-fail": 1.5,  # small, as lists break DMARC
    "forged-address": 2.5,  # not enough to junk mail whose words leave the odds even
    "imitation": 0.0,  # it has rules of its own, and may be a company's second domain
}
# How firmly a prior holds. Measured on mail2025: at 1, a point less is caught, and as much lost.
SIGN_PRECISION = 4.0
# Signs that weigh this much make a message look like a notice. Judged: the strongest sign does, or
# any two of the middling ones.
NOTICE_WEIGHT = -1.5
# The words know a kind of notice once so many senders' good mail has shown its signs. Judged. With
# no such rule, benchmarks/notices.py loses most of mail2025's notices.
FEWEST_NOTICE_SENDERS = 20

# So many junkings by hand, with no mail kept, make an address's mail spam. Judged.
REPEAT_SPAMMER_JUNKINGS = 2
# A correspondent's messages that are junked within this time count as one junking. Judged: a
# client moves a whole conversation in a few seconds.
ONE_DRAG_SECONDS = 60
# A sender can be imitated once so many of their messages are kept.
FEWEST_IMITATED = 2

# Corrections. Judged: a message that a person corrected must get their verdict. Lived without
# boosting, 74% and 19.

# One is boosted until its verdict holds at these cutoffs, which lie past the usual ones.
BOOST_SPAM_CUTOFF = 0.97
BOOST_HAM_CUTOFF = 0.15
# In the units of a step. Without a top, corrections that contradict would outbid each other.
LEAST_BOOST = 0.1
MOST_WEIGHT = 15.0

# When to refit.

# After this share of any one label has changed. Measured: lived at 0.3, no different.
# But a large model that is taught only from Python has no other cause for a refit.
REFIT_SHARE = 0.1
# Or once a label has won this much weight, which is more than one step can give. Measured: ten
# notices, taught to a model that has none, win 10 to 16 and take its catch from 94% to about 30%.
REFIT_TILT = 4.0
# A model of more messages is refitted in the background where that can be done. Judged.
MOST_REFITTED_AT_ONCE = 1000
# Boosting drags other scores along, so a correction counts as this many further changes.
# Measured: lived at 0, no different; but where notices are deleted, half a point less is caught.
CORRECTION_CHANGES = 4

# Padding. Measured: without this, over 90% of padded spam that has few headers is called ham.

STRONGEST_TOKENS = 10
# What each point of a good score adds to an alarm, as a share of it. Measured: at 0, twice as much
# of enron1's padded spam is called ham.
LEAD_ALARM = 0.2
FEWEST_PADDED = 120  # tokens
# Mail looks padded if its alarm exceeds that of this share of a sample of good mail.
ALARM_QUANTILE = 0.95
ALARM_SAMPLE = 1000
