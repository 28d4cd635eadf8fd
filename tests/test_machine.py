import pytest

from wyoming_vibevoice import machine


@pytest.mark.parametrize(
    ("groups", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [1.5]),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000"}, [0.5]),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [2],
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
        ("0::/", {}, []),
    ],
)
def test_cpu_quotas_are_found_in_either_version_of_control_groups(tmp_path, groups, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(machine.cpu_quotas(tmp_path)) == quotas


@pytest.mark.parametrize(
    ("groups", "folder", "limit", "used"),
    [
        ("0::/", "", "memory.max", "anon"),
        ("5:memory:/", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_container_has_only_the_memory_left_under_its_limit(
    tmp_path, groups, folder, limit, used
):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(groups)
    (group := tmp_path / "sys/fs/cgroup" / folder).mkdir(parents=True)
    (group / "memory.stat").write_text(f"file 900\n{used} 300\n")
    (group / limit).write_text("1000\n")
    assert machine.available_bytes(tmp_path) == 700
    (group / limit).write_text("max\n")
    assert machine.available_bytes(tmp_path) > 1000


@pytest.mark.parametrize("quota", [0.5, 1.9])
def test_threads_stay_within_a_quota(monkeypatch, quota):
    monkeypatch.setattr(machine, "cpu_quotas", lambda: [quota])
    assert machine.default_threads() == 1
