ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /src
# The environment gets no pip of its own, which keeps an installer out of it at run time.
RUN python3 -m venv --without-pip /opt/whypending
COPY requirements.txt ./
RUN python3 -m pip --python /opt/whypending/bin/python install --no-cache-dir --no-deps -r requirements.txt
COPY pyproject.toml README.md ./
COPY diagnosis diagnosis
COPY bot bot
RUN python3 -m pip --python /opt/whypending/bin/python install --no-cache-dir --no-deps .

FROM ${BASE}
COPY --from=build /opt/whypending /opt/whypending
ENV PATH=/opt/whypending/bin:$PATH PYTHONUNBUFFERED=1 WHYPENDING_HOST=*
# A number, so that the kubelet can tell it is not root. Any other UID works too.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["whypending"]
CMD ["serve"]
