FROM node:24-slim AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
# The image gets what the package ships, with the dependencies that the lock file pins.
RUN npm pack \
  && tar -xzf writegate-*.tgz \
  && npm prune --omit=dev --ignore-scripts \
  && mv node_modules package/ \
  && chmod +x package/dist/cli/main.js

FROM node:24-slim
COPY --from=build /build/package /opt/writegate
RUN ln -s /opt/writegate/dist/cli/main.js /usr/local/bin/writegate \
  && install -d -o node -g node /data
# The embedded store lies in the working folder, and must outlive the container.
WORKDIR /data
VOLUME /data
USER node
ENV WRITEGATE_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["writegate"]
CMD ["serve"]
