"""Files behind the URLs of fsspec. Other packages reach them through `tvdata.io.storage`."""
