import os
from dataclasses import replace

import fsspec
import pytest

from distml.data.importers.formats import open_data
from distml.data.layout import Layout


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def read():
    """Read files as the commands do, with the features in memory."""

    def read(*paths, **options):
        with open_data(paths, Layout(**options)) as data:
            return replace(data, X=data.X.to_numpy())

    return read


@pytest.fixture(scope="session")
def s3_url():
    """A bucket on a server of our own on loopback, which is the only host that S3 then means."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            patch.setenv(name, os.devnull)
        options = {"key": "dummy", "secret": "dummy", "endpoint_url": endpoint}
        options |= {"client_kwargs": {"region_name": "us-east-1"}, "config_kwargs": {"proxies": {}}}
        patch.setitem(fsspec.config.conf, "s3", options)
        fsspec.filesystem("s3").call_s3("create_bucket", Bucket="bucket")
        yield "s3://bucket"
    server.stop()
