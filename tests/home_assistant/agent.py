"""A conversation agent in place of an LLM. It runs in Home Assistant's own Python."""

from homeassistant.components import conversation


class ScriptedAgent(conversation.ConversationEntity):
    """Whatever it is asked, it streams `answer`, an async iterable of pieces of text."""

    _attr_name = "Scripted"
    _attr_supports_streaming = True
    supported_languages = "*"
    answer = None

    async def _async_handle_message(self, user_input, chat_log):
        async for _ in chat_log.async_add_delta_content_stream(self.entity_id, self._deltas()):
            pass
        return conversation.async_get_result_from_chat_log(user_input, chat_log)

    async def _deltas(self):
        yield {"role": "assistant"}
        async for piece in self.answer:
            yield {"content": piece}
