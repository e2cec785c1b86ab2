"""The two ways in which a check can fail."""


class Wrong(Exception):
    """The new code is seen to differ from the old."""


class Unproved(Exception):
    """It may be right, but the file does not show that."""
