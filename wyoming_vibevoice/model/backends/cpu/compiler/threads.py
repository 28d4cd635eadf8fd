"""The thread pool's two loops. Their arguments are its board."""

from llvmlite import ir

from wyoming_vibevoice.model.backends.cpu.compiler.language import (
    I32,
    I64,
    Array,
    Code,
    Value,
    Variable,
)
from wyoming_vibevoice.model.backends.cpu.kernels import (
    ARGUMENTS,
    FINISHED,
    KERNEL,
    TASKS,
    UNTAKEN,
    YIELD,
)


def write_lead(code: Code) -> None:
    """Puts up `code.number` tasks, takes its share, and waits for the rest."""
    board, tasks = code.arguments, code.number
    board[FINISHED], board[TASKS] = code.integer(0), tasks
    (board + UNTAKEN).change("xchg", tasks)
    _take_tasks(code)
    with code.repeat_while(lambda: (board + FINISHED).latest().compare("<", tasks)):
        _give_way(code)


def write_help(code: Code) -> None:
    """Takes tasks until there has been none for `code.number` rounds."""
    idle_rounds = Variable(code.integer(0))
    with code.repeat_while(lambda: idle_rounds.value.compare("<", code.number)):
        with code.when((code.arguments + UNTAKEN).latest().compare(">", 0)):
            _take_tasks(code)
            idle_rounds.value = code.integer(0)
        _give_way(code)
        idle_rounds.value += 1


def _take_tasks(code: Code) -> None:
    board, untaken = code.arguments, Variable(code.integer(0))

    def take() -> Value:
        untaken.value = (board + UNTAKEN).change("sub", 1)
        return untaken.value.compare(">", 0)

    with code.repeat_while(take):
        # Read only with a task in hand: until that is finished, the caller leaves the board alone.
        arguments = Array.at(board[ARGUMENTS], I64)
        code.call_kernel(board[KERNEL], arguments, board[TASKS] - untaken.value)
        (board + FINISHED).change("add", 1)


def _give_way(code: Code) -> None:
    """To the event loop, or to Home Assistant, if either wants this core."""
    sched_yield = code.arguments[YIELD].cast("inttoptr", ir.FunctionType(I32, []).as_pointer())
    code.builder.call(sched_yield.llvm, [])
