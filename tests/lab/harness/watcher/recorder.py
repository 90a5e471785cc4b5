"""Recording every change to a collection of API objects."""

import contextlib
import threading
import time
from dataclasses import dataclass

from ..controller import JsonObject
from ..process import LabError, wait_until
from .api import ApiConnection

RECONNECT_DELAY = 0.2
API_TIMEOUT = 60


@dataclass(frozen=True)
class Event:
    """A version of an API object, and the `time.monotonic()` at which it was received."""

    time: float
    resource: JsonObject
    is_deleted: bool = False


class EventRecorder:
    """Watches the collection at `path` in a thread, from construction until `close`.

    After a lost connection, the watch resumes from the last resourceVersion. If the API server no longer has that
    version, a new list replaces the missed events.
    """

    def __init__(self, path: str) -> None:
        self.initial_objects: list[JsonObject] | None = None
        """The first list, which is taken at construction unless the API server is unavailable."""
        self._path, self._resource_version = path, 0
        self._events: list[Event] = []
        self._objects: dict[str, JsonObject] = {}
        self._connection: ApiConnection | None = None
        self._lock, self._is_closed = threading.Lock(), threading.Event()
        with contextlib.suppress(LabError):
            self._list_objects()
        self._thread = threading.Thread(target=self._record_until_closed, daemon=True)
        self._thread.start()

    def _add_event(self, resource: JsonObject, is_deleted: bool) -> None:
        self._events.append(Event(time.monotonic(), resource, is_deleted))
        self._objects[resource["metadata"]["uid"]] = resource
        if is_deleted:
            del self._objects[resource["metadata"]["uid"]]

    def _list_objects(self) -> bool:
        """Record the difference between a new list and the known objects as events."""
        with contextlib.closing(ApiConnection()) as connection:
            object_list = connection.list_objects(self._path)
        objects = {resource["metadata"]["uid"]: resource for resource in object_list["items"]}
        list_version = int(object_list["metadata"]["resourceVersion"])
        with self._lock:
            if self.initial_objects is None:
                self.initial_objects, self._objects = object_list["items"], objects
            elif list_version > self._resource_version:
                for uid, resource in objects.items():
                    known_metadata = self._objects.get(uid, {}).get("metadata", {})
                    if resource["metadata"]["resourceVersion"] != known_metadata.get("resourceVersion"):
                        self._add_event(resource, is_deleted=False)
                for uid in self._objects.keys() - objects.keys():
                    self._add_event(self._objects[uid], is_deleted=True)
            self._resource_version = max(self._resource_version, list_version)
        return True

    def _watch_objects(self) -> None:
        with contextlib.closing(ApiConnection()) as self._connection:
            if self._is_closed.is_set():
                return
            for event in self._connection.watch_objects(self._path, str(self._resource_version)):
                if event["type"] == "ERROR":
                    self._list_objects()
                    return
                with self._lock:
                    # A list may have overtaken the watch.
                    if (version := int(event["object"]["metadata"]["resourceVersion"])) > self._resource_version:
                        self._resource_version = version
                        self._add_event(event["object"], event["type"] == "DELETED")

    def _record_until_closed(self) -> None:
        while not self._is_closed.is_set():
            with contextlib.suppress(LabError):
                if self.initial_objects is None:
                    self._list_objects()
                self._watch_objects()
            self._is_closed.wait(RECONNECT_DELAY)

    def read_events(self) -> list[Event]:
        """Return the events up to the present. Raise `LabError` if the API server is unavailable for API_TIMEOUT."""
        if not self._thread.is_alive():
            raise LabError(f"The watch of {self._path} has ended, so events may have been missed.")
        wait_until(self._list_objects, API_TIMEOUT, f"a list of {self._path}")
        with self._lock:
            return list(self._events)

    def close(self) -> None:
        """End the watch."""
        self._is_closed.set()
        if self._connection:
            self._connection.interrupt_watch()
        self._thread.join()
