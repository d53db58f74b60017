"""Any amount of synthetic mail, shuffled together from a few phrases, for the demo and tests."""

import random

PHRASES = {
    "ham": """\
Minutes of the planning meeting
The build failed again after the merge
Could you review the draft before Thursday?
I have attached the notes from this morning
Lunch is at noon in the usual place
The patch fixes the test on the main branch
Thanks, that works for me
Shall we move the meeting to next week?
The garden committee needs two more volunteers
Your library books are due back on Monday
Here are the photos from the weekend walk
The train gets in at six, so dinner can wait
I left the keys with the neighbours
The quarterly report is in the shared folder
Rehearsal is in the small hall this week
Let me know what you think of the agenda
The server will be down for maintenance tonight
We still need to book a room for the workshop""",
    "spam": """\
You have WON a cash prize!!!
Claim your FREE reward now
Cheap pills with no prescription
Act now, this offer expires today!
Verify your account or it will be suspended
Earn $5000 a week from home
Click here to confirm your password
Guaranteed returns on crypto investment
Exclusive deal: 90% OFF luxury watches
Dear winner, send your bank details
Lose weight fast with this miracle cure
Your loan is approved, no credit check!
Urgent transfer of millions awaits you
100% risk free, limited time only""",
    "receipts": """\
Your order has been dispatched
Receipt for your payment
The total includes tax and postage
Keep this invoice for your records
Track the parcel with its reference number
Returns are accepted within thirty days""",
}
SENDERS = {
    "ham": [
        "team@work.example",
        "choir@town.example",
        "builds@work.example",
        "home@family.example",
    ],
    "spam": ["prizes@lucky.test", "support@secure-login.test", "sales@bargain.test"],
    "receipts": ["orders@shop.example"],
}


def message(label: str, number: int) -> bytes:
    """Return the same message for the same arguments, and a distinct one for any others."""
    chance, phrases = random.Random(f"{label} {number}"), PHRASES[label].splitlines()
    sender = chance.choice(SENDERS[label])
    body = ".\n".join(chance.sample(phrases, chance.randint(3, 5)))
    return (
        f"From: {sender}\nTo: you@home.example\nSubject: {chance.choice(phrases)}\n"
        f"Date: Mon, 2 Mar 2026 {number // 60 % 24:02}:{number % 60:02}:00 +0000\n"
        f"Message-ID: <{number}@{sender.partition('@')[2]}>\n\n{body}.\n"
    ).encode()
