version: 1

kernels:
  "6.1": debian:6.1
  "6.12": debian:6.12
  "7.3": debian:7.3

profiles:
  default:
    kernel: ["6.1", "6.12", "7.3"]
    swap: none
    probes: reset

probes:
  reset:
    command: sh reset.sh
    files: reset.sh
    redactions: [{pattern: '^\d+$', replace: BYTES}]
    timeout: 30s
