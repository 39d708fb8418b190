"""The values that a shell offers. Each list is imported only when it is asked for."""


def verdicts() -> list[str]:
    from tocsin.detection.record import FAMILIES

    return ["benign", "attack", *FAMILIES]


def methods() -> list[str]:
    from tocsin.learn import METHODS

    return list(METHODS)


def methods_or_all() -> list[str]:
    return [*methods(), "all"]


def protocols() -> list[str]:
    from tocsin.evaluation.plan import PROTOCOLS

    return list(PROTOCOLS)


def families() -> list[str]:
    from tocsin.evaluation.families import SCHEMES

    return [*SCHEMES, "binary"]


def data_sets() -> list[str]:
    from tocsin.evaluation._catalogue import DATASETS

    return [*DATASETS, "all"]


def papers() -> list[str]:
    from tocsin.evaluation.papers import PAPERS

    return [*PAPERS, "all"]
