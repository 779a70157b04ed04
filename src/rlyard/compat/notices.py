"""How the interfaces of other tools say that an option has no effect."""


class UnusedOptionWarning(UserWarning):
    """This warns that an option has no effect in rlyard."""
