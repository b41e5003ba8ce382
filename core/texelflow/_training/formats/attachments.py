"""Keeps the graphs of GraphLayers in a shard, since a model's JSON may only be so large."""

from collections.abc import Iterator

from texelflow._formats.files import ModelFiles, reading
from texelflow._training.folder import shard_name
from texelflow._training.formats.entries import Json, built_in_class, entries_of
from texelflow.layers._graph import GraphLayer


def _graph_configs(topology: Json) -> Iterator[Json]:
    return (x["config"] for x in entries_of(topology) if built_in_class(x) is GraphLayer)


def detach_graphs(topology: Json, shards: dict[str, bytes]) -> None:
    for config in _graph_configs(topology):
        data = config["model"].encode()
        shards[shard := shard_name(data)] = data
        config["model"] = {"shard": shard}


def attach_graphs(topology: Json, files: ModelFiles) -> None:
    with reading("the model's topology"):
        for config in _graph_configs(topology):
            if isinstance(config["model"], dict):
                config["model"] = files.read(config["model"]["shard"]).decode()
