"""Failures whose message is written for the user. `code` is what Wyoming clients see."""


class SpeechError(Exception):
    code = "failed"


class SettingsError(SpeechError):
    code = "bad-setting"


class ModelError(SpeechError):
    """The model's files, or the device asked for, cannot be used."""

    code = "bad-model"


class VoiceError(SpeechError):
    code = "bad-voice"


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
    """Another server cannot be reached, or did not do what it was asked."""


class ResumeError(SpeechError):
    code = "cannot-resume"


class StoreError(SpeechError):
    """The phrase book cannot be read or written."""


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
