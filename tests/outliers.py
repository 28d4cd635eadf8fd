"""Plants outliers in a stand-in's weights. Each function gives a change for `planted`."""

from safetensors.torch import load_file, save_file


def planted(folder, change):
    weights = load_file(folder / "model.safetensors")
    del weights["model.tts_language_model.embed_tokens.weight"]  # large, and never used
    change(weights)
    save_file(weights, folder / "planted")
    (folder / "planted").replace(folder / "model.safetensors")
    return folder


def _in_float32(weights, layer, *names):
    """Those of the named weights that the layer has."""
    names = [name for name in (f"{layer}.{name}" for name in names) if name in weights]
    weights.update({name: weights[name].float() for name in names})
    return [weights[name] for name in names]


def cancelling_units(layer, size):
    """Two hidden units of a feed-forward layer write huge values, whose sum is nothing."""

    def change(weights):
        [down] = _in_float32(weights, layer, "down_proj.weight", "linear2.weight")
        for same in _in_float32(
            weights, layer, "gate_proj.weight", "linear1.weight", "linear1.bias"
        ):
            same[200] = same[0]
        down[:, 0] *= size
        down[:, 200] = -down[:, 0]
        for up in _in_float32(weights, layer, "up_proj.weight"):
            up[200] = up[0] * 0.7
            down[:, 200] /= 0.7

    return change


def huge_unit(layer):
    """A hidden unit beyond float16's range, which the next layer scales back."""

    def change(weights):
        up, down = _in_float32(weights, layer, "up_proj.weight", "down_proj.weight")
        up[0] *= 2**19
        down[:, 0] /= 2**19

    return change


def huge_value(attention):
    """A cached value beyond float16's range, which is scaled back for both heads that see it."""

    def change(weights):
        bias, out = _in_float32(weights, attention, "v_proj.bias", "o_proj.weight")
        bias[0] = 2**17
        out[:, [0, 64]] /= 2**17

    return change


def not_a_number(layer):
    return lambda weights: weights[f"{layer}.down_proj.weight"][0, :1].fill_(float("nan"))
