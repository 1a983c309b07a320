import type { CallOptions } from "../http/abort.js";
import type { Api, Options } from "../http/api.js";
import type { ServiceInfo, StopRequest } from "../generated/api.js";

/** The image's ENTRYPOINT and CMD, in a sandbox made with `entrypoint`. */
export class Service {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** Its `commandId` is for `sandbox.command`, which has the service's output. */
  info(options?: CallOptions): Promise<ServiceInfo> {
    return this.#api.call("GET /sandboxes/{}/service", options);
  }

  /** Starts it unless it runs. Resolves once it is healthy, or rejects with ServiceFailed. */
  start(options?: CallOptions): Promise<ServiceInfo> {
    return this.#api.call("POST /sandboxes/{}/service/start", options);
  }

  /** Sends its stop signal, and kills it after `timeout` seconds. The sandbox runs on. */
  stop({ signal, ...body }: Options<StopRequest> = {}): Promise<ServiceInfo> {
    return this.#api.call("POST /sandboxes/{}/service/stop", { body, signal });
  }
}
