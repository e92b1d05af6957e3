"""Which item on the screen a request meant.

Rules find every *mention*: a run of tokens that could point at an item, by its name, its position or a
pronoun. Most requests have none, and many mentions are chance. The `match` network sees them all and picks
one or none; the other variants pick by rule. The rules for numbers and positions are English.
"""
