"""One attempt at a request, through pydantic-ai."""

from collections.abc import Callable, Sequence

from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters, StreamedResponse
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from selfmod.core.errors import SelfmodError
from selfmod.core.events import Emit, Text
from selfmod.core.identity_cache import IdentityCache
from selfmod.core.messages import Reply, Request, ToolSpec, Usage
from selfmod.models.hosted import providers
from selfmod.models.hosted.endpoint import DEFAULT_WINDOW, maker
from selfmod.models.hosted.failures import Failures
from selfmod.models.hosted.pydantic_ai_messages import MessageMapper
from selfmod.models.hosted.pydantic_ai_replies import fault_of, read_reply, read_usage
from selfmod.models.hosted.retries import Patience
from selfmod.models.hosted.sanitize import encodable
from selfmod.models.hosted.schemas import acceptable
from selfmod.models.hosted.spec import Spec

_NO_TOOL = ToolDefinition(name="no_tool", description="No tool is available.", strict=False)


class PydanticAiClient:
    """A model with its HTTP client. Making one is slow, but connects to nothing."""

    def __init__(self, name: str, spec: Spec, patience: Patience) -> None:
        self._name = name
        self._patience = patience
        self._model = model = providers.build_model(spec)
        self._settings = providers.settings(spec, model, patience)
        self.window = model.context_window or DEFAULT_WINDOW
        url = model.base_url or ""
        self.failures = Failures(spec, url, providers.key_variables(spec), providers.if_missing(model))
        self._maker = maker(spec.id, url)
        self._map_messages = MessageMapper(self._maker, model.system)
        # Taken out of the profile, so that a schema is translated once and not for each request.
        self._dialect = model.profile.pop("json_schema_transformer", None)
        self._definition = IdentityCache(self._define)

    async def ask(self, request: Request, emit: Emit, bill: Callable[[Usage], None]) -> Reply:
        """`bill` is told what the attempt cost, however it ends. Raises `Fault`."""
        history = self._map_messages(request.messages)
        tools = [self._definition(tool) for tool in request.tools]
        settings = self._settings.copy()
        if self._model.system == "anthropic":
            self._suit_anthropic(history, tools, settings)
        system = [ai.InstructionPart(encodable(request.system))] if request.system.strip() else []
        parameters = ModelRequestParameters(function_tools=tools, instruction_parts=system)
        try:
            async with model_request_stream(
                self._model,
                history,
                model_settings=settings,
                model_request_parameters=parameters,
                instrument=False,
            ) as stream:
                await self._relay(request, stream, emit, bill)
        except SelfmodError:
            raise
        except Exception as error:
            raise fault_of(error) from None
        chat_completions = isinstance(self._model, OpenAIChatModel)
        return read_reply(stream.get(), self._name, self._maker, chat_completions=chat_completions)

    async def close(self) -> None:
        # Leaving the model's context is the public way to close the HTTP client that it made.
        async with self._model:
            pass

    def _define(self, tool: ToolSpec) -> ToolDefinition:
        dialect = self._dialect
        tool = acceptable(tool, (lambda schema: dialect(schema, strict=False).walk()) if dialect else None)
        return ToolDefinition(
            name=tool.name, description=tool.description, parameters_json_schema=tool.parameters, strict=False
        )

    async def _relay(
        self, request: Request, stream: StreamedResponse, emit: Emit, bill: Callable[[Usage], None]
    ) -> None:
        size = 0
        try:
            async for event in stream:
                piece: object
                if isinstance(event, ai.PartStartEvent):
                    piece = event.part
                elif isinstance(event, ai.PartDeltaEvent):
                    piece = event.delta
                else:
                    continue
                content = _content(piece)
                size += len(content) or 1
                self._patience.require_end(self._name, size)
                if content and isinstance(piece, ai.TextPart | ai.TextPartDelta):
                    emit(Text(content))
        finally:
            bill(read_usage(request, stream.get(), size))

    def _suit_anthropic(
        self, history: Sequence[ai.ModelMessage], tools: list[ToolDefinition], settings: ModelSettings
    ) -> None:
        replies = [message for message in history if isinstance(message, ai.ModelResponse)]
        # A history with calls needs a list of tools, even when none may be used.
        if not tools and any(reply.tool_calls for reply in replies):
            tools.append(_NO_TOOL)
            settings["tool_choice"] = "none"
        # With a thinking budget, an unfinished turn must open with thinking. One that another model began
        # does not, so it is finished without.
        if "thinking" in settings and not self._model.profile.get("anthropic_supports_adaptive_thinking"):
            opening = None
            while replies and replies[-1].tool_calls:
                opening = replies.pop()
            if opening and not isinstance(opening.parts[0], ai.ThinkingPart):
                del settings["thinking"]


def _content(piece: object) -> str:
    match piece:
        case ai.TextPart(content=content) | ai.ThinkingPart(content=content):
            return content
        case ai.TextPartDelta(content_delta=delta) | ai.ThinkingPartDelta(content_delta=delta):
            return delta or ""
        case ai.ToolCallPart(args=arguments) | ai.ToolCallPartDelta(args_delta=arguments):
            return str(arguments or "")
    return ""
