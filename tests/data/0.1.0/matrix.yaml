version: 1
kernels:
  "6.1": debian:6.1
  "6.12": debian:6.12
profiles:
  default:
    kernel: ["6.1", "6.12"]
    swap: [none, zswap]
    exclude: {kernel: "6.1", swap: zswap}
    probes: [greeting, surface]
  peaks: {kernel: "6.1", swap: none, probes: parity}
  troubles: {kernel: "6.12", swap: none, probes: [slow, warning]}
probes:
  greeting:
    command: echo hello from $(uname -r | cut -d. -f1,2), pid $$; exit 3
    redactions: [{pattern: 'pid \d+', replace: pid N}]
  slow: {command: [sleep, "100"], timeout: 3s}
  warning: {command: "echo '<4>------------[ cut here ]------------' > /dev/kmsg"}
expect:
  - {cells: "6.1/*", verdict: unsupported}
