"""Random devices, and CEL expressions that choose among them."""

GPU, NIC, LINK = "gpu.example.com", "nic.example.com", "link.example.com"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
MODELS = ("A100-SXM4", "A100-PCIE", "H100", "T4")
VERSIONS = ("1.2.0", "1.10.0", "2.0.0-rc.1", "2.0.0", "2.0.0+build.5")
AMOUNTS = ("16Gi", "16384Mi", "40G", "40Gi", "80Gi", "8e10")
ROOTS = ("pci0000:00", "pci0000:80")


def device(dice, driver, name):
    attributes = {
        "model": {"string": dice.choice(MODELS)},
        "numa": {"int": dice.pick(0, 0, 1, 2)},
        "healthy": {"bool": dice.chance(0.8)},
        "firmware": {"version": dice.choice(VERSIONS)},
        # Only some devices have this one, and they do not agree on its type.
        **dice.maybe(0.6, slot=dice.pick({"int": 1}, {"int": 1}, {"int": 2}, {"string": "1"})),
    }
    # A name means the same with and without its driver's domain.
    prefix = dice.pick("", "", "", f"{driver}/")
    attributes = {prefix + key: value for key, value in attributes.items()}
    if driver != LINK and dice.chance(0.85):
        attributes[PCIE_ROOT] = {"string": dice.choice(ROOTS)}
    capacity = {prefix + "memory": {"value": dice.choice(AMOUNTS)}}
    return {"name": name, "attributes": attributes, "capacity": capacity}


def _ordered(dice, left, right):
    return dice.pick(
        f"{left}.compareTo({right}) {dice.pick('>=', '>=', '>', '<', '<=', '==', '!=')} 0",
        f"{left}.{dice.pick('isGreaterThan', 'isLessThan')}({right})",
        f"{left} == {right}",
    )


def _of_model(dice, own):
    model, wanted = dice.pick(f"{own}.model", f'{own}["model"]'), dice.choice(MODELS)
    return dice.pick(
        f'{model} == "{wanted}"',
        f"{model} != '{wanted}'",
        f"{model} in {dice.some(MODELS, 1, 3)}",
        f'{model}.startsWith("{wanted[:2]}")',
        f'{model}.endsWith("{wanted[-1]}")',
        f'{model}.contains("100")',
        f'{model}.lowerAscii().matches("^.*{wanted[:4].lower()}.*$")',
        f'{model}.matches(r"^[AH]\\d+$")',
        f'{model}.find("[0-9]+") == "100"',
        f'{model}.split("-")[0] == "A100"',
        f"size({model}) > 3",
        f'{model} < "B"',
        f"{dice.some(('A1', 'H', 'T'), 1, 2)}.exists(p, {model}.startsWith(p))",
        f"sets.contains({dice.some(MODELS, 2, 3)}, [{model}])",
    )


def _of_number(dice, own):
    return dice.pick(
        f"{own}.numa {dice.pick('==', '!=', '<', '<=', '>', '>=')} {dice.pick(0, 1, '1.0')}",
        f"{own}.numa % 2 == 0",
        f"{own}.numa in [0, 2]",
        f'string({own}.numa) == "0"',
        f'{own}.numa != "0"',
    )


def _of_flag(dice, own):
    return dice.pick(
        f"{own}.healthy",
        f"{own}.healthy == true",
        f"!{own}.healthy",
        f"({own}.healthy ? {own}.numa == 0 : true)",
    )


def _of_version(dice, own):
    wanted = dice.pick(f'semver("{dice.choice(VERSIONS)}")', 'semver("v1.10", true)')
    return dice.pick(
        _ordered(dice, f"{own}.firmware", wanted),
        _ordered(dice, f"{own}.firmware", wanted),
        f"{own}.firmware.{dice.pick('major', 'minor', 'patch')}() {dice.pick('==', '<')} 2",
    )


def _of_what_may_be_absent(dice, own):
    standard, root = 'device.attributes["resource.kubernetes.io"]', dice.choice(ROOTS)
    return dice.pick(
        f"has({own}.slot)",
        f'"slot" in {own}',
        f"(has({own}.slot) && {own}.slot == 1)",
        f"({own}.slot == 1 && has({own}.slot))",
        f"({own}.slot == 2 || !has({own}.slot))",
        f"{own}.?slot.orValue(1) == 1",
        f'{own}[?"slot"].hasValue()',
        f'{standard}.?pcieRoot.orValue("") == "{root}"',
        f'(has({standard}.pcieRoot) && {standard}.pcieRoot != "{root}")',
        '"resource.kubernetes.io" in device.attributes',
        '!has(device.attributes["other.example.com"].model)',
    )


def _of_capacity(dice, driver):
    memory = f'device.capacity["{driver}"].memory'
    wanted = f'quantity("{dice.choice(AMOUNTS)}")'
    return dice.pick(
        *(_ordered(dice, memory, wanted) for _ in range(4)),
        _ordered(dice, f'{memory}.sub(quantity("24Gi"))', wanted),
        f"{memory}.asApproximateFloat() > 4.1e10",
    )


def expression(dice, driver):
    """Return a selector that gives a boolean for each of this driver's devices."""
    attributes, bound = f'device.attributes["{driver}"]', dice.chance(0.2)

    def test():
        if dice.chance(0.2):
            return _of_capacity(dice, driver)
        kind = dice.pick(_of_model, _of_number, _of_flag, _of_version, _of_what_may_be_absent)
        return kind(dice, "own" if bound else attributes)

    text = dice.pick(
        test(), test(), test(), f"!({test()})", f"{test()} || {test()}",
        f"{test()} &&\n({test()} || {test()})",
    )  # fmt: skip
    return f"cel.bind(own, {attributes}, {text})" if bound else text


def faulty_expression(dice, driver):
    """Return a selector that the API accepts, and that fails on some devices or on all."""
    own = f'device.attributes["{driver}"]'
    return dice.pick(
        f'{own}.modle == "T4"',
        f"{own}.slot == 1",
        f'{own}.model == "T4" && {own}.absent',
        f'device.attributes["other.example.com"].model == "{dice.choice(MODELS)}"',
        f'device.capacity["{driver}"].cores.isGreaterThan(quantity("1"))',
        f'{own}.firmware == "2.0.0"',
        f"{own}.model > 1",
        f"{own}.numa",
        f"{own}.firmware.isGreaterThan(semver({own}.model))",
    )
