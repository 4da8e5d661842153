"""What earlier releases wrote must open for good. Never write these files again.

`version-1.h5` holds `store_jobs.mixed()` after 21.5 ms from key 3. `version-1.json` holds the next
21.5 ms, and the fields that a file of that version may hold of each public class.
"""

import json
from pathlib import Path

import numpy as np

import jaxdelay as jd
from jaxdelay.store import _table

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "version-1/mixed.json").read_text())


def test_a_version_1_file_goes_on(jobs):
    net, state = jd.load(HERE / "version-1/mixed.h5")
    assert (state.time, net.populations["mass"].labels) == (21.5, ("a", "b", "c"))
    found = jobs.outcome(jd.simulate(net, 21.5, state=state, engine="xla"))
    assert found.keys() == EXPECTED["continuation"].keys()
    for name, values in EXPECTED["continuation"].items():
        # Another processor rounds float32 differently.
        np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-6, err_msg=name)


def test_no_stored_class_or_field_has_gone():
    now = {name: set(_table.field_names(kind)) for name, kind in _table.classes().items()}
    gone = {name: set(old) - now.get(name, set()) for name, old in EXPECTED["fields"].items()}
    assert not {name: fields for name, fields in gone.items() if fields}
