"""The languages and voices on offer to one reply, for words that its own voice does not suit."""

from dataclasses import replace

from wyoming_vibevoice.files.voices import Voice, base_language, find_voice
from wyoming_vibevoice.speech.ssml import ReplyLookups
from wyoming_vibevoice.text import PLAIN, Style
from wyoming_vibevoice.text.detection import as_written
from wyoming_vibevoice.text.language import languages_with_rules
from wyoming_vibevoice.text.scripts import ALL_SCRIPTS, Scripts, scripts_of
from wyoming_vibevoice.text.ssml import Rules, VoiceQuery


class LanguageLookups(ReplyLookups):
    """Like those of SSML, the methods may read files."""

    def scripts(self, style: Style) -> Scripts:
        if not (voice := self._voice_of(style)):
            return ALL_SCRIPTS
        if not voice.any_language:
            return scripts_of(voice.all_languages)
        # It is still asked for the other voices' scripts, but apart, so that they can step in.
        voices = [] if self._request.engine else self._resolver.last_listed
        others = scripts_of({tag for v in voices if not v.damage for tag in v.languages})
        language = style.language or self._candidates.language or ""
        return ALL_SCRIPTS - others | scripts_of([language, *voice.languages])

    def speaker_of(self, script: str, sample: str, outer: Style) -> tuple[Style, Rules] | None:
        if not (tag := self.language_in(script, sample)):
            self.warn(f"Words are left out: {self.no_voice_for(script, outer)}")
            return None
        style, rules = self.speaker_in(tag, outer)
        return replace(style, borrowed=True), rules

    def speaker_in(self, tag: str, outer: Style) -> tuple[Style, Rules]:
        """Of a language that is on offer."""
        if (present := self._voice_of(outer)) and present.any_language:
            style = replace(outer, voice=present.name, language=tag)
        else:
            style, _ = self.speaker(VoiceQuery(language=tag), outer)
        return style, self._library.rules(tag, asked=True)

    def language_of(self, text: str, usual: str) -> str | None:
        """Only if it is surely another than the usual one."""
        library = self._library
        code = library.detector.language(text, usual, self._offered(), library.region)
        return as_written(code, text) if code != usual else None

    def language_in(self, script: str, text: str) -> str | None:
        library = self._library
        code = library.detector.language_in(script, text, self._offered(), library.region)
        return code and as_written(code, text)

    def no_voice_for(self, script: str, style: Style) -> str:
        name = voice.name if (voice := self._voice_of(style)) else "the voice"
        return f"{name} cannot speak {script} script, and no other voice here can"

    def _voice_of(self, style: Style) -> Voice | None:
        named = find_voice(self._voices, style.voice) if style.voice else None
        return named or next(iter(self._candidates.voices), None)

    def _offered(self) -> set[str]:
        codes = {base_language(tag) for v in self._voices if not v.damage for tag in v.languages}
        if voice := self._voice_of(PLAIN):
            codes.update(languages_with_rules() if voice.any_language else voice.also_speaks)
        return codes
