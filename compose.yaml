# spamnb for a server or a NAS. docs/running.md has the steps.
name: spamnb

services:
  spamnb:
    build:
      context: .
      dockerfile: Containerfile
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/tmp]
    volumes: ["data:/data"]
    secrets: [password]

volumes:
  data:

secrets:
  password:
    file: ./password.txt
