export { Client } from "./client.js";
export { type Config, configFromEnv } from "./config.js";
export { ConnectionError, EnvError, ServerError } from "./errors.js";
export * as pb from "./generated/envproto/v1/environment_pb.js";
export { type Result, Session } from "./session.js";
export type { Call, Reply } from "./stream.js";
