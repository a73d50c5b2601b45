"""The check of the hooks against NVIDIA's headers can fail, and says why."""

import subprocess
import sys
from pathlib import Path

from tests.preload.support import Case

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_hooks.py"
HEADER = """
typedef struct Key_st { char bytes[64]; } Key_v1;
typedef Key_v1 Key;
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define cuCopy cuCopy_ptsz
#endif
CUresult cuCopy(void *to, int size);
CUresult cuOpen(Key key);
CUresult cuGetName(void);
#ifdef __CUDA_API_VERSION_INTERNAL
CUresult cuOld(Key *key);
#endif
"""
HOOKS = """
HOOK(Copy, 2, policy, )
HOOK(Copy_ptsz, 2, policy, )
HOOK(Old, 1, policy, )
BY_VALUE(Open, 1, handler)
"""
CLASSES = "[queries]\nreason = Only reads.\nnames = Get\\w+\n"


class CheckHooks(Case):
    def check(self, old="", new=""):
        files = dict.fromkeys(("cudaGL.h", "cudaEGL.h", "cudaVDPAU.h"), "")
        for name, text in {**files, "cuda.h": HEADER, "hooks": HOOKS, "classes": CLASSES}.items():
            (self.folder / name).write_text(text.replace(old, new))
        command = [sys.executable, SCRIPT, ".", "--hooks=hooks", "--classes=classes"]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        return result.returncode, result.stderr

    def test_complete_tables_pass(self):
        self.assertEqual(self.check(), (0, ""))

    def test_each_fault_is_named(self):
        for old, new, message in (
            ("HOOK(Copy_ptsz, 2, policy, )", "", "cuCopy_ptsz is neither hooked nor classed"),
            ("HOOK(Old, 1, policy, )", "", "cuOld is neither hooked nor classed"),
            ("Only reads.", "", "cuGetName is neither hooked nor classed"),
            ("Copy, 2", "Copy, 3", "cuCopy has 2 arguments, but its hook has 3"),
            ("BY_VALUE(Open, 1", "HOOK(Open, 1", "cuOpen needs a BY_VALUE hook, for Key key"),
            ("CUresult cuOld(Key *key);", "", "cuOld is hooked, but no header declares it"),
            ("names =", "names = Old", "cuOld is hooked, but also classed by 'Old'"),
            ("names =", "names = Gone", "'Gone' matches no function"),
        ):
            with self.subTest(message):
                self.assertEqual(self.check(old, new), (1, f"check_hooks: {message}\n"))
