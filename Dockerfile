FROM node:22-bookworm-slim AS build
WORKDIR /opt/rowsift
COPY package.json package-lock.json tsconfig.json rowsift.schema.json LICENSE ./
RUN npm ci --include=dev --ignore-scripts
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts && chmod +x dist/cli/main.js

FROM node:22-bookworm-slim
COPY --from=build /opt/rowsift /opt/rowsift
RUN ln -s /opt/rowsift/dist/cli/main.js /usr/local/bin/rowsift && install -d -o node -g node /data
USER node
# Mount the folder with rowsift.yaml here. A DuckDB file is written beside it.
WORKDIR /data
ENTRYPOINT ["rowsift"]
CMD ["run"]
