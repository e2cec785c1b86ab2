"""The one exception root."""


class SwlinkError(Exception):
    """A failure that the user can act on. The message names the cause and the fix."""

    exit_status = 1


class UsageError(SwlinkError):
    exit_status = 2


def damaged(path: str, cause: str) -> SwlinkError:
    return SwlinkError(f"{path}: damaged: {cause}; build or copy it again")


def cannot_run(program: str, error: OSError) -> SwlinkError:
    failure = SwlinkError(f"cannot run {program}: {error.strerror}; check its name and PATH")
    failure.exit_status = 127 if isinstance(error, FileNotFoundError) else 126  # as a shell has it
    return failure
