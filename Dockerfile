# UNTESTED: no container engine has built this file yet. It is for the CPU alone.
#   docker build -t tandem . && docker run -p 127.0.0.1:8080:8080 -v "$PWD/models:/models" tandem
FROM debian:12 AS build
COPY . /source
RUN apt-get update && apt-get install -y --no-install-recommends git && /source/scripts/package

FROM debian:12-slim
COPY --from=build /source/build/tandem_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/tandem_*.deb \
    && rm -rf /tmp/tandem_*.deb /var/lib/apt/lists/* && useradd --create-home tandem && mkdir /models
USER tandem
ENV LLAMA_ARG_HOST=0.0.0.0 MODELS_PATH=/models
EXPOSE 8080
ENTRYPOINT ["tandem"]
CMD ["serve"]
