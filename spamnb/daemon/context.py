"""The circumstances in which the daemon looks at a message. No I/O."""

import math
from typing import NamedTuple

from spamnb.mailbox import Traits
from spamnb.mailbox.planning import Plan

DAY = 86400


class Context(NamedTuple):
    plan: Plan  # the folders, and what each is for
    traits: Traits
    now: float
    started: float  # when this mailbox was first watched

    # The owner's settings
    infers: bool = True
    grace_seconds: float = 7 * DAY  # how long mail must stay before that implies its label

    # What kind of look this is
    is_live: bool = True  # changes were seen as they happened
    is_initial_scan: bool = False  # of the folder, in its present role
    is_last_round: bool = False  # we are about to exit, so nothing can wait a few seconds
    knows_old_keywords: bool = True  # false until the journal has had one look at everything

    # What else has happened in the mailbox
    folders_were_replaced: bool = False  # or renamed, so that no move proves anything
    is_bulk_drag: bool = False  # a crowd has been dragged into Junk, or another target
    is_bulk_rescue: bool = False  # a crowd has left Junk
    rescues_counted_until: float = -math.inf  # `is_bulk_rescue` is settled for those made before
