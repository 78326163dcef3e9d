# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.13-slim
RUN apt-get update && apt-get install -y --no-install-recommends libseccomp2 && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --constraint requirements.lock ".[cluster]"
RUN useradd --create-home --uid 10001 selfmod
USER selfmod
ENV SELFMOD_HOME=/home/selfmod/state
ENTRYPOINT ["selfmod"]
CMD ["worker", "/agents"]
