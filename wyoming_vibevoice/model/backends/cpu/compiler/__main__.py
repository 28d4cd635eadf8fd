"""Compiles every kernel for the target named in the argument, and writes the image to stdout."""

import sys
from collections.abc import Callable
from functools import partial

from llvmlite import binding, ir

from wyoming_vibevoice.model.backends.cpu.compiler import attention, linear, rowwise, threads
from wyoming_vibevoice.model.backends.cpu.compiler.language import Code
from wyoming_vibevoice.model.backends.cpu.compiler.linker import link
from wyoming_vibevoice.model.backends.cpu.compiler.microkernel import (
    FloatMicrokernel,
    IntegerMicrokernel,
)
from wyoming_vibevoice.model.backends.cpu.formats import integer_formats
from wyoming_vibevoice.model.backends.cpu.kernels import KERNELS
from wyoming_vibevoice.model.backends.cpu.targets import TARGETS, Target

_WRITERS: dict[str, Callable[[Code], None]] = {
    "linear float32": partial(linear.write_linear, FloatMicrokernel),
    "feed forward": linear.write_feed_forward,
    "store": attention.write_store,
    "attend": attention.write_attend,
    "norm": rowwise.write_norm,
    "depthwise": rowwise.write_depthwise,
    "lead": threads.write_lead,
    "help": threads.write_help,
}
# Apple's systems keep x18 for themselves, and LLVM would call a library for ARM's atomics.
_FEATURES = {"x86_64": [], "aarch64": ["+reserve-x18", "-outline-atomics"]}
# Nothing that a linker would have to add: no call of `memset`, and no tables. llvmlite cannot
# write these, so they take the place of the one attribute that each kernel has.
_ATTRIBUTES = 'nounwind "no-builtins" "no-jump-tables"="true"'


def compile_image(target: Target) -> bytes:
    source = ir.Module()
    writers = _WRITERS | {
        name: partial(linear.write_linear, partial(IntegerMicrokernel, form))
        for name, form in integer_formats(target).items()
    }
    for name in KERNELS:
        code = Code(source, name, target)
        writers[name](code)
        code.builder.ret_void()
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    features = [f"+{name}" for name in target.features.split()] + _FEATURES[target.architecture]
    # ELF on every system: the image depends on nothing but the calling convention.
    machine = binding.Target.from_triple(f"{target.architecture}-linux-gnu").create_target_machine(
        features=",".join(features), opt=3, reloc="pic", codemodel="small"
    )
    module = binding.parse_assembly(str(source).replace("nounwind", _ATTRIBUTES))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = binding.PipelineTuningOptions(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return link(machine.emit_object(module), KERNELS)


if __name__ == "__main__":
    sys.stdout.buffer.write(compile_image(TARGETS[sys.argv[1]]))
