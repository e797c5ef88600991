# OVERRIDES="env=fetch_push" docker compose up --build, then open http://localhost:6006
services:
  train:
    build: .
    command: train ${OVERRIDES:-}
    init: true
    # Time to finish an evaluation and write the checkpoint.
    stop_grace_period: 2m
    volumes:
      - runs:/work/runs

  tensorboard:
    build: .
    entrypoint: ["tensorboard", "--logdir", "/work/runs", "--host", "0.0.0.0"]
    init: true
    ports:
      # TensorBoard has no password.
      - "127.0.0.1:6006:6006"
    volumes:
      - runs:/work/runs:ro

volumes:
  runs:
