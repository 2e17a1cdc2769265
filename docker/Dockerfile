# Build from the repository's root:  docker build -f docker/Dockerfile -t specloop .
# Run on the present folder:         docker run --rm -v "$PWD:/data" specloop demo
FROM python:3.11-slim

COPY . /source
RUN pip install --no-cache-dir "/source[pyscf]" && rm -r /source

RUN useradd --create-home specloop && install -d -o specloop /data
USER specloop
WORKDIR /data
ENTRYPOINT ["specloop"]
