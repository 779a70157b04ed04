"""How the interfaces of other tools say that an option has no effect."""


class UnusedOptionWarning(UserWarning):
    """An option that has no effect here."""
