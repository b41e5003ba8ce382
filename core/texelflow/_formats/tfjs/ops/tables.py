"""Hash tables, which a model's initializer fills and its calls share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from texelflow._base.dtypes import NUMPY_DTYPES, DType
from texelflow._base.spec import Array
from texelflow._formats.tfjs.table import graph_op
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Store
from texelflow._runtime.tensor import Tensor, from_host


@dataclass
class HashTable:
    key_dtype: DType
    value_dtype: DType
    #: The row of each key, and the rows. Replaced as one, since other threads may be reading.
    contents: tuple[dict[Any, int], Array] = field(init=False)

    def __post_init__(self) -> None:
        self.contents = {}, np.empty(0, NUMPY_DTYPES[self.value_dtype])

    def keys_of(self, keys: Tensor) -> list[Any]:
        keys.spec.require(self.key_dtype)
        return list(keys.numpy().ravel().tolist())


@graph_op("HashTable", "HashTableV2", kind="effect")
def open_table(store: Store, node: Node) -> Any:
    new = HashTable(node.attrs["key_dtype"], node.attrs["value_dtype"])
    table = store.tables.setdefault(node.name, new)
    if shared := node.attrs.get("shared_name"):
        return store.tables.setdefault(f"shared:{shared}", table)
    return table


@graph_op("InitializeTable", "InitializeTableV2", kind="effect")
@graph_op("LookupTableImport", "LookupTableImportV2", kind="effect")
def fill_table(node: Node, table: HashTable, keys: Tensor, values: Tensor) -> HashTable:
    values.spec.require(table.value_dtype)
    if values.shape[: keys.ndim] != keys.shape:
        raise ValueError(f"the keys {keys.spec} and the values {values.spec} do not pair up")
    rows = values.numpy().reshape(keys.size, *values.shape[keys.ndim :])
    table.contents = {key: row for row, key in enumerate(table.keys_of(keys))}, rows
    return table


@graph_op("LookupTableFind", "LookupTableFindV2", kind="effect")
def look_up(node: Node, table: HashTable, keys: Tensor, default: Tensor) -> Tensor:
    default.spec.require(table.value_dtype)
    places, rows = table.contents
    found = np.array([places.get(key, -1) for key in table.keys_of(keys)], int).reshape(keys.shape)
    result = np.broadcast_to(default.numpy(), keys.shape + rows.shape[1:]).copy()
    result[found >= 0] = rows[found[found >= 0]]
    return from_host(result, table.value_dtype)


@graph_op("LookupTableSize", "LookupTableSizeV2", kind="effect")
def table_size(node: Node, table: HashTable) -> Tensor:
    return from_host(len(table.contents[0]))
