"""Each service, as Debian packages it, must print under Stockade what it does under podman."""

import sys

from peers import PODMAN, PROGRAMS, in_both, must

SCRIPTS = {
    "sshd": """useradd -m -s /bin/sh ann; service ssh start >/dev/null
        su ann -c 'ssh-keygen -qN "" -f ~/.ssh/id_ed25519 -t ed25519; cd ~/.ssh
          cp *.pub authorized_keys; ssh -qtt -o StrictHostKeyChecking=no localhost id'""",
    "nginx": "service nginx start >/dev/null; curl -fsS localhost | grep title;"
    " ps -o user= -C nginx | sort -u",
    "PostgreSQL": """service postgresql start >/dev/null
        su postgres -c 'cd; until pg_isready -q; do sleep 0.2; done
          psql -Atc "create table t (n int); insert into t values (7); select * from t"'""",
    "cron": """useradd -m ann; echo '@reboot id -un >/tmp/ran' | su ann -c 'crontab -'; cron
        timeout 70 sh -c 'until test -s /tmp/ran; do sleep 0.2; done'; cat /tmp/ran""",
    "sudo": """useradd -mG sudo,adm ann; echo '%sudo ALL=NOPASSWD: ALL' >>/etc/sudoers
        su ann -c 'id -Gn; sudo id -un'""",
    "su": """useradd -m ann; echo root:dummy | chpasswd
        su ann -c 'echo dummy | su -c "id -un" 2>/dev/null'""",
    "apt-get": "apt-get -y purge cron >/dev/null 2>&1 && ! command -v crontab && echo purged",
    "modes": """mkdir /d; chgrp adm /d; chmod 2770 /d; touch /d/f; setfacl -m u:mail:r /d/f
        setcap cap_chown+ep /d/f; stat -c '%a %G' /d /d/f; getfacl -cp /d/f; getcap /d/f""",
}

must("stockade", "image", "import", PROGRAMS / "services.tar", "services")
must(*PODMAN, "import", PROGRAMS / "services.tar", "services")
failures = 0
for name, script in SCRIPTS.items():
    theirs, ours = in_both("services", script)
    is_same = ours.returncode == 0 and ours.stdout and ours.stdout == theirs.stdout
    print(name, "is the same" if is_same else f"DIFFERS\n{theirs}\n{ours}", flush=True)
    failures += not is_same
sys.exit(failures > 0)
