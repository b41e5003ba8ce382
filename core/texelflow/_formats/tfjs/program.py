"""Reads the graphs and functions of a model's JSON."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from texelflow._base.kernel import import_families
from texelflow._formats.files import reading
from texelflow._formats.tfjs.nodes import parse_node, parse_port
from texelflow._formats.tfjs.table import GRAPH_OPS
from texelflow._graphs.nodes import CONTROL, Port
from texelflow._graphs.program import Program
from texelflow._graphs.topology import Function, Topology

import_families("texelflow._formats.tfjs.ops")


def parse_program(document: Mapping[str, Any]) -> Program:
    """Its one other graph is the initializer."""
    main, initializer = document["modelTopology"], document.get("modelInitializer") or {}
    with reading("the graph"):
        graph = _parse_graph(main["node"])
    with reading("the modelInitializer"):
        setup = _parse_graph(initializer.get("node") or ())
    library = _parse_library([initializer, main])
    with reading("the weightsManifest"):
        groups = document.get("weightsManifest") or ()
        weight_names = {entry["name"] for group in groups for entry in group["weights"]}
    return Program(GRAPH_OPS, graph, library, weight_names, [setup])


def _parse_graph(records: Sequence[Mapping[str, Any]]) -> Topology:
    with reading("the list of nodes"):
        named = {record["name"]: record for record in records}
    return Topology([parse_node(record["name"], named) for record in records], GRAPH_OPS)


def _parse_function(record: Mapping[str, Any]) -> Function:
    signature = record["signature"]
    names = [argument["name"] for argument in signature.get("inputArg") or ()]
    records = [{"name": name, "op": "Placeholder"} for name in names]
    records += record.get("nodeDef") or ()
    body, named = _parse_graph(records), {node["name"]: node for node in records}
    returned = [record["ret"][result["name"]] for result in signature.get("outputArg") or ()]
    results = tuple(parse_port(text, named) for text in returned)
    effects = tuple(Port(name, CONTROL) for name in (record.get("controlRet") or {}).values())
    return Function(body, tuple(map(Port, names)), results, effects)


def _parse_library(graphs: Iterable[Mapping[str, Any]]) -> dict[str, Function]:
    """The functions of these GraphDefs, by name."""
    library = {}
    for graph in graphs:
        with reading("the function library"):
            for record in (graph.get("library") or {}).get("function") or ():
                name = record["signature"]["name"]
                with reading(f"the function {name!r}"):
                    library[name] = _parse_function(record)
    return library
