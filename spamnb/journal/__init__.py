"""What is remembered of one mailbox: its folders, its messages, and what was done to them."""
