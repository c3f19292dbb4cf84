"""No command loses a file: an input, another output, one that is write-protected, or an earlier export."""

import json
import os
import shutil
import time

from test_doctor import FLAGS, MACHINE
from tool_case import BAD_INPUT, NO_GPU, ToolCase

CONFIG = json.dumps({"model_type": "mixtral", "num_hidden_layers": 1, "num_local_experts": 4, "num_experts_per_tok": 1})
SPEC = {"experts": 12, "top_k": 2}


class FilesCase(ToolCase):
    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def assert_refused(self, arguments, cause, environment=NO_GPU):
        """With no GPU, a command that got as far as its work would end with another status."""
        with self.subTest(arguments, cause=cause):
            before = self.files()
            self.assertIn(cause, self.moe_gen(arguments, BAD_INPUT, environment).stderr)
            self.assertEqual(self.files(), before)

    def fill_cache(self):
        gpu = {"name": "Stand-in GPU", "arch": "sm_90", "multiprocessors": 16}
        router = {"gpu": gpu, "spec": SPEC, "winners": [{"rows": 1, "schedule": "warp-rows8-vec1"}]}
        self.write("records", json.dumps({"version": 1, "routers": [router]}))
        self.write("manifest", json.dumps({"version": 1, "spec": SPEC, "schedule": "warp-rows8-vec1"}))
        self.moe_gen("cache import records")
        self.moe_gen("compile --manifest manifest --arch sm_90", environment=MACHINE)
        (self.entry,) = self.cache.glob("cubins/*.entry")
        (self.record,) = self.cache.glob("tuning/*/*.json")


class OutputsTest(FilesCase):
    def test_an_output_is_no_input_under_any_name(self):
        (self.folder / "model").mkdir()
        self.write("model/config.json", CONFIG)
        self.write("sweep", json.dumps({"version": 1, "models": ["mixtral", {"config": "model"}]}))
        self.write("load", "[1, 2, 3, 4]")
        self.write_logits("logits", [[0, 1, 2, 3]])
        run = "run --experts 4 --top-k 1 --device cpu"
        for name, command in [
            ("model/config.json", "tune --sweep sweep --records"),
            ("model/config.json", "tune --sweep sweep --report"),
            ("model/config.json", "emit --config model -o"),
            ("sweep", "tune --sweep sweep --records"),
            ("load", f"{run} --load --distribution load -o"),
            ("logits", f"{run} --input logits -o"),
        ]:
            (self.folder / "soft").symlink_to(name)
            os.link(self.folder / name, self.folder / "hard")
            for output in [name, f"model/../{name}", "soft", "hard"]:
                self.assert_refused(f"{command} {output}", "same file")
            for link in ["soft", "hard"]:
                (self.folder / link).unlink()

    def test_two_outputs_differ_before_either_exists(self):
        (self.folder / "here").symlink_to(".")
        (self.folder / "link").symlink_to("new")
        (self.folder / "chain").symlink_to("here/link")
        for other in ["./new", self.folder / "new", "here/new", "link", "chain"]:
            self.assert_refused(f"tune {FLAGS} --records new --report {other}", "same file")
            self.assert_refused(f"tune {FLAGS} --report new --records {other}", "same file")

    def test_an_output_is_written_through_a_link_to_a_new_file(self):
        (self.folder / "link").symlink_to("new")
        self.moe_gen(f"emit {FLAGS} -o link")
        self.assertIn("__global__", self.read("new"))

    def test_no_output_is_among_the_caches_files(self):
        self.fill_cache()
        for output in [self.entry, self.record]:
            self.assert_refused(f"cache export {output}", "the cache keeps its own files")
            self.assert_refused(f"tune {FLAGS} --report {output}", "the cache keeps its own files")
        self.moe_gen("cache export cache/beside")

    def test_an_output_that_cannot_be_written_is_refused_before_the_work(self):
        self.assert_refused(f"tune {FLAGS} --records absent/records", "absent/records: No such file")
        self.assert_refused(f"bench {FLAGS} --report .", "it is a folder")

    def test_a_write_protected_file_stays(self):
        self.fill_cache()
        self.write("kept", "mine")
        (self.folder / "link").symlink_to("kept")
        for path in [self.folder / "kept", self.record]:
            path.chmod(0o444)
        for command in [
            f"emit {FLAGS} -o",
            f"run {FLAGS} --device cpu --load -o",
            f"bench {FLAGS} --report",
            f"tune {FLAGS} --report",
            f"tune {FLAGS} --records",
            "cache export",
        ]:
            for output in ["kept", "link"]:
                self.assert_refused(f"{command} {output}", "write-protected")
        self.assert_refused("cache import --replace records", "write-protected")

    def test_a_finished_sweep_leaves_its_report(self):
        self.fill_cache()
        self.write("sweep", json.dumps({"version": 1, "models": [SPEC], "rows": [1]}))
        self.write("report", "of the first run")
        self.moe_gen("tune --sweep sweep --report report", environment=MACHINE)
        self.assertEqual(self.read("report"), "of the first run")


class ExportTest(FilesCase):
    def setUp(self):
        super().setUp()
        self.fill_cache()
        self.moe_gen("cache export good")

    def test_from_a_cache_that_is_missing_or_empty(self):
        homeless = {"MOEGEN_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": ""}
        self.assert_refused("cache export good", "HOME is not set", homeless)
        shutil.rmtree(self.cache)
        self.assert_refused("cache export good", f"no cache at {self.cache}")
        self.cache.mkdir()
        self.assert_refused("cache export good", "nothing to export")
        self.moe_gen("cache export new")

    def test_from_a_cache_that_is_distrusted(self):
        for path in [self.cache, self.cache / "cubins", self.cache / "tuning", self.entry]:
            mode = path.stat().st_mode
            path.chmod(0o777)
            for command in ["cache export good", "cache list"]:
                self.assert_refused(command, f"anyone can write to {path}")
            path.chmod(mode)

    def test_from_a_cache_with_a_part_that_cannot_be_read(self):
        """Links that lead nowhere stop root too, as permissions would not."""
        for path in [self.cache / "cubins", self.cache / "tuning", self.record.parent, self.record, self.entry]:
            aside = path.rename(self.folder / "aside")
            for target in [path, "unmounted"]:
                path.symlink_to(target)
                for command in ["cache export good", "cache list"]:
                    self.assert_refused(command, f"cannot read {path}")
                path.unlink()
            aside.rename(path)

    def test_from_a_cache_with_a_damaged_part(self):
        for path in [self.record, self.entry]:
            sound = path.read_bytes()
            path.write_text("junk")
            self.assert_refused("cache export good", f"cannot export over good: {path}")
            self.assertIn(str(path), self.moe_gen(f"cache export without{path.suffix}").stderr)
            path.write_bytes(sound)

    def test_records_that_cannot_be_read_are_not_left_out_of_a_tuners_file(self):
        self.record.unlink()
        self.record.symlink_to("unmounted")
        self.assert_refused(f"tune {FLAGS} --records records", f"cannot read {self.record}", MACHINE)


class ClearTest(FilesCase):
    def test_files_of_other_work_in_the_caches_folder_stay(self):
        self.fill_cache()
        (self.cache / "tuning" / "trial").mkdir()
        self.write("cache/tuning/trial/result.json", '{"loss": 2}\n{"loss": 1}\n')
        self.write("cache/tuning/trial/my-gpu.json", self.read("records"))
        others = {path: data for path, data in self.files().items() if path not in (self.entry, self.record)}
        self.assertIn("my-gpu.json, which moe-gen did not write", self.moe_gen("cache clear --records").stderr)
        self.assertEqual(self.files(), others)


class DraftsTest(FilesCase):
    def test_stale_drafts_go_and_fresh_ones_stay(self):
        self.fill_cache()
        two_days_ago = time.time() - 48 * 3600
        for command in ["cache import records", "compile --manifest manifest --arch sm_90", "cache clear"]:
            for folder in [self.entry.parent, self.record.parent]:
                (folder / ".moe-gen-fresh.tmp").touch()
                (folder / ".moe-gen-stale.tmp").touch()
                os.utime(folder / ".moe-gen-stale.tmp", (two_days_ago, two_days_ago))
            self.moe_gen(command, environment=MACHINE)
            with self.subTest(command):
                self.assertEqual([path.name for path in self.cache.rglob("*.tmp")], [".moe-gen-fresh.tmp"] * 2)
