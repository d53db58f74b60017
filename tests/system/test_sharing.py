"""One model, shared between processes and between users."""

import os
import shutil
import subprocess

from helpers import SPAMNB, folder_of, learned, run, teach
from neighbours import OWNER, client_for_owner, open_folder
from synthetic import message

from spamnb.model.model import Model


def test_a_user_who_may_only_read_a_model_scores_by_it_and_sees_it_change(db):
    with open_folder() as folder:
        command, shared = client_for_owner(folder, with_libraries=True), folder / "site"
        shared.mkdir()
        site = shutil.copy(db, shared / "site.db")
        as_reader = {"user": OWNER.pw_uid, "group": OWNER.pw_gid} if os.geteuid() == 0 else {}

        def verdict():
            modes = [(shared, 0o2550), *((path, 0o440) for path in shared.iterdir())]
            for path, mode in modes:
                os.chown(path, -1, OWNER.pw_gid)
                path.chmod(mode)
            done = subprocess.run(
                [command, "classify", "--site-db", site],
                input=message("spam", 500),
                capture_output=True,
                env={"HOME": str(folder / "nowhere")},
                cwd=folder,
                **as_reader,
            )
            for path, mode in modes:
                path.chmod(mode | 0o200)
            assert not done.stderr
            return done.stdout.split()[0]

        assert verdict() == b"spam"
        with Model(str(site)) as writer:  # while it is open, the lesson is only in the log
            teach(writer, "ham", [message("spam", 500)], firm=True)
            assert verdict() != b"spam"
        assert verdict() != b"spam" and os.listdir(shared) == ["site.db"]


def test_processes_teaching_the_same_mail_count_it_once(location):
    folder_of("mail", [message("ham", n) for n in range(300)])
    command = [SPAMNB, "--db", location, "train", "--ham", "mail"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert sum(int(process.communicate()[0].split()[0]) for process in processes) == 300
    assert learned("--db", location) == {"ham": 300}
    run("check", "--db", location)
