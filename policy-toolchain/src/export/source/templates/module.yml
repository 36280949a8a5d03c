name: "{{name}}"
build:
  cmake: .
