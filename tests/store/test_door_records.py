import dataclasses

import pytest
from support.databases import in_database

from sandlot.model.access.team import Limits
from sandlot.model.errors import QuotaExceeded
from sandlot.store import door_records, projects
from sandlot.store.door_records import DoorRecord, NameTaken

pytestmark = pytest.mark.extended


def test_records_are_found_within_their_project_and_go_with_their_parent(place, monkeypatch):
    first, second = (DoorRecord(f"ab{n}", "team", "box", f"box{n}", "{}") for n in (1, 2))
    child = DoorRecord("cd", "team", "exec", "cd", "{}", parent_id=first.id)

    def work(connection):
        def matching(text, project="team"):
            return {r.id for r in door_records.matching(connection, project, "box", text)}

        projects.put(connection, "team", Limits())
        for record in first, second, child:
            door_records.put(connection, record, is_new=True)
        assert matching("box1") == matching("ab1") == {"ab1"}
        assert matching("a") == {"ab1", "ab2"}
        assert matching("a%") == matching("cd") == matching("ab1", "other") == set()
        with pytest.raises(NameTaken, match="ab1"):
            door_records.put(connection, dataclasses.replace(second, name="box1"), is_new=False)

        door_records.delete(connection, first.id)
        door_records.put(connection, first, is_new=False)
        assert door_records.of_kind(connection, None, "box") == [second]
        assert not door_records.by_id(connection, "team", child.id)

        monkeypatch.setattr(door_records, "_MAX_BYTES", 10)
        with pytest.raises(QuotaExceeded):
            door_records.put(connection, first, is_new=True)

    in_database(place, work)
