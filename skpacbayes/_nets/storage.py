"""Store a fitted model as plain containers and arrays, with the settings and seed of its fit."""

from __future__ import annotations

import dataclasses
from typing import Any

from .._checks.reuse import MEMORY
from .fitted.encoding import DenseEncoder, PlainEncoder, SparseEncoder
from .fitted.identity import RowPrints, TrainingSet
from .fitted.posterior import ErrorSize, Layer, Posterior
from .fitted.predictor import MLPPredictor
from .mlp.model import FittedMLP
from .module.model import FittedModule, ModulePredictor
from .parameters import Recipe

# A new field needs a default that means what older models did. Raise this when one is added.
FORMAT_VERSION = 4

_RECORDS: dict[str, type] = {
    "dense_encoder": DenseEncoder,
    "error_size": ErrorSize,
    "fitted_model": FittedMLP,
    "fitted_module": FittedModule,
    "layer": Layer,
    "module_predictor": ModulePredictor,
    "plain_encoder": PlainEncoder,
    "posterior": Posterior,
    "predictor": MLPPredictor,
    "recipe": Recipe,
    "sparse_encoder": SparseEncoder,
    "training_summary": TrainingSet,
}
_NAMES = {kind: name for name, kind in _RECORDS.items()}


def pack(value: Any, *, for_fingerprint: bool = False) -> Any:
    """A fingerprint leaves out fields at their default, so a new field changes no stored one."""
    if type(value) is tuple:
        return tuple(pack(item, for_fingerprint=for_fingerprint) for item in value)
    if type(value) not in _NAMES:
        return value
    record = {"record": _NAMES[type(value)]}
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        is_default = type(item) is type(field.default) and item == field.default
        if not (for_fingerprint and is_default):
            record[field.name] = pack(item, for_fingerprint=for_fingerprint)
    return record


def unpack(value: Any) -> Any:
    if type(value) is dict:
        fields = {name: unpack(item) for name, item in value.items() if name != "record"}
        if fields.get("kept") == "network":  # before format 4, a module had an MLP's record
            own = {field.name for field in dataclasses.fields(FittedModule)}
            return FittedModule(**{name: fields[name] for name in own & fields.keys()})
        return _RECORDS[value["record"]](**fields)
    return tuple(map(unpack, value)) if type(value) is tuple else value


def without_rows(record: dict[str, Any]) -> dict[str, Any]:
    """Migrate a model from before format 4, which described each row. Return what changes."""
    if (old := record["training_set"])["record"] != "training_set":
        return {}
    truth = old["labels"] if old.get("targets") is None else old["targets"]
    prints = RowPrints(old["hashes"], old["sketches"], truth, old.get("cell_hashes"))
    subjects = record.get("subjects")
    summary = TrainingSet.of(prints, record["prior_indices"], subjects)
    fields = {name: value for name, value in record.items() if name != "subjects"}
    fields["training_set"] = pack(dataclasses.replace(summary, is_migrated=True))
    return {"_model": fields, MEMORY: prints.memory(subjects)}
