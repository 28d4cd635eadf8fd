"""Failures whose message is written for the user. `code` is what Wyoming clients see."""


class SpeechError(Exception):
    code = "failed"


class SettingsError(SpeechError):
    code = "bad-setting"


class ModelError(SpeechError):
    """The model's files, or the device asked for, cannot be used."""

    code = "bad-model"


class DeviceLostError(ModelError):
    """A GPU that worked no longer does, and only a new process can have it back."""


class VoiceError(SpeechError):
    code = "bad-voice"


class SoundError(SpeechError):
    """A sound is missing, or its file cannot be used. A reply goes on without it."""

    code = "bad-request"


class DownloadError(SpeechError):
    """A file could not be fetched or stored. Trying again later may help."""

    code = "download-failed"


class RequestError(SpeechError):
    code = "bad-request"


class LimitError(SpeechError):
    code = "limit"


class UnavailableError(SpeechError):
    """Nothing can speak at the moment."""

    code = "unavailable"


class BusyError(LimitError):
    def __init__(self, cause: str, retry_after_s: int) -> None:
        super().__init__(f"busy: {cause}; try again in {retry_after_s} s")
        self.retry_after_s = retry_after_s


class RemoteError(UnavailableError):
    """Another server cannot be reached, or did not do what it was asked.

    Its own words may quote the text that it was sent. So they are not in the message, which may be
    logged, but in `cause` and `in_full`, for whoever wrote that text.
    """

    def __init__(self, who: str, fault: str, words: str = "") -> None:
        super().__init__(f"{who}: {fault}" + (" (--debug logs its own words)" if words else ""))
        self.cause = f"{fault}: {words}" if words else fault
        self.in_full = f"{who}: {self.cause}"


class ResumeError(SpeechError):
    code = "cannot-resume"


class StoreError(SpeechError):
    """A file of the data folder cannot be read or written."""


class SaveError(StoreError):
    """The disk refused a change: it is full or read-only, or the files are someone else's."""

    code = "cannot-save"


class ShutdownError(UnavailableError):
    def __init__(self, message: str = "the server is shutting down") -> None:
        super().__init__(message)


def code_of(error: BaseException) -> str:
    """Like `code`, which says "limit" for a busy server as well."""
    if isinstance(error, BusyError):
        return "busy"
    return error.code if isinstance(error, SpeechError) else SpeechError.code


def explain(error: BaseException) -> str:
    """One line on any failure, foreseen or not."""
    if isinstance(error, SpeechError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def drop_frames(error: BaseException) -> None:
    """Of one that is kept. They may hold a reply or a model, which then waits for the collector."""
    error.__traceback__ = error.__cause__ = error.__context__ = None
