/** The fields of the API's replies that the console reads. A test checks them against /openapi.json. */
declare namespace Api {
  interface Page<T> {
    items: T[];
    next_cursor: string | null;
  }
  interface ErrorDetail {
    code: string;
    message: string;
    hint: string | null;
  }
  interface Resources {
    cpus: number;
    memory_mib: number;
    disk_mib: number;
    reserved: boolean;
  }
  interface Network {
    allow: string[];
    deny: string[];
  }
  interface SandboxInfo {
    id: string;
    state: string;
    template: string;
    runtime: string;
    resources: Resources;
    metadata: Record<string, string>;
    created_at: string;
    expires_at: string | null;
    ended_at: string | null;
    end_reason: string | null;
    on_expiry: string;
    kept_until: string | null;
    name: string | null;
    saved_at: string | null;
    stored_bytes: number | null;
    parent_id: string | null;
    snapshot_id: string | null;
    network: Network;
    network_version: string;
    secrets: string[];
    volumes: Record<string, string>;
  }
  interface Metrics {
    at: string;
    cpu_seconds: number;
    memory_used_bytes: number;
    disk_used_bytes: number;
    processes: number;
  }
  interface CommandInfo {
    id: string;
    cmd: string | string[];
    status: string;
    exit_code: number | null;
    message: string | null;
    truncated: boolean;
    output_bytes: number;
    started_at: string;
    duration: number | null;
    pty: boolean;
    generation: number;
  }
  interface Event {
    sandbox_id: string | null;
    seq: number;
    at: string;
    type: string;
    actor: string;
    data: Record<string, unknown>;
    hash: string;
  }
  interface FileInfo {
    name: string;
    path: string;
    type: string;
    size: number;
    mode: number;
    modified_at: string;
    target: string | null;
  }
  interface FileChange {
    path: string;
    type: string;
    omitted: string | null;
  }
  interface Changes {
    path: string;
    files: FileChange[];
    patch: string;
    truncated: boolean;
    unavailable: string | null;
  }
  interface Connection {
    id: string;
    at: string;
    host: string;
    port: number;
    protocol: string;
    allowed: boolean;
    rule: string;
    hint: string | null;
    allow_with: string | null;
    error: string | null;
    bytes_sent: number;
    bytes_received: number;
    count: number;
  }
  interface PreviewInfo {
    id: string;
    port: number;
    public: boolean;
    origin: string;
    url: string;
    expires_at: string | null;
  }
  interface ArtifactInfo {
    id: string;
    sandbox_id: string;
    name: string;
    size: number;
    sha256: string;
    created_at: string;
  }
  interface SnapshotInfo {
    id: string;
    name: string | null;
    sandbox_id: string;
    memory: boolean;
    size_bytes: number;
    created_at: string;
    source_settings: SourceSettings;
  }
  interface SourceSettings {
    network: Network;
    secrets: string[];
    metadata: Record<string, string>;
    ttl: number | null;
    idle_timeout: number | null;
    on_expiry: string;
    auto_resume: boolean;
    autosave: boolean | null;
  }
  interface TemplateVersion {
    source: string;
    resources: Resources;
    created_at: string;
  }
  interface TemplateInfo {
    name: string;
    built_in: boolean;
    pool_size: number;
    versions: TemplateVersion[];
  }
  interface PublicTemplate {
    name: string;
    description: string;
  }
  interface BuildInfo {
    id: string;
    name: string;
    source: string;
    state: string;
    error: ErrorDetail | null;
    created_at: string;
    ended_at: string | null;
  }
  interface VolumeInfo {
    name: string;
    size_mib: number;
    created_at: string;
    used_bytes: number | null;
  }
  interface SecretInfo {
    name: string;
    hosts: string[];
    header: string | null;
    query: string | null;
    updated_at: string;
  }
  interface KeyInfo {
    id: string;
    name: string;
    project: string;
    scopes: string[];
    sandbox_id: string | null;
    spending_cap: number | null;
    created_at: string;
    expires_at: string | null;
    revoked_at: string | null;
    key: string | null;
  }
  interface Limits {
    ttl: number | null;
  }
  interface ProjectInfo {
    limits: Limits;
  }
  interface Usage {
    seconds: number;
    compute_unit_seconds: number;
    tokens: number;
    cost: number;
  }
  interface UsageRow extends Usage {
    id: string;
    name: string | null;
  }
  interface UsageReport extends Usage {
    rows: UsageRow[];
  }
  interface ModelInfo {
    name: string | null;
  }
  interface AgentInfo {
    id: string;
    sandbox_id: string;
    task: string;
    state: string;
    error: string | null;
    steps: number;
    tokens: number;
    created_at: string;
    updated_at: string;
  }
  interface AgentStep {
    seq: number;
    kind: string;
    text: string;
    tool: string | null;
    call_id: string | null;
    arguments: unknown;
    failed: boolean;
  }
  interface RuntimeStatus {
    available: boolean;
    reason: string | null;
    isolation: string;
    memory_snapshots: boolean;
  }
  interface Discovery {
    runtimes: Record<string, RuntimeStatus>;
    price: number;
    evidence_key: string;
  }
}

type Children = import("preact").ComponentChildren;
type Query = Record<string, string | number | boolean | string[] | null | undefined>;
/** The props of each tab of a sandbox's page. */
type TabProps = { sandbox: Api.SandboxInfo; query: URLSearchParams };
