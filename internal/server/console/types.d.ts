/** An object as the API shows it. The server's wire package defines their fields. */
type Wire = Record<string, any>;

/** What can go into an element. Text stays text, and the rest of the simple values are left out. */
type Child = Node | string | number | false | null | undefined | Child[];

/** A page gets the parts of its path, and a signal that it has been left. */
type Page = (params: string[], signal: AbortSignal) => Promise<Child>;

/** A table's heading, and what it shows of a row. */
type Column = [string, (row: Wire) => Child];

interface Field {
  name: string;
  label: string;
  kind?: "text" | "password" | "area" | "file" | "files";
  value?: string;
  hint?: string;
  optional?: boolean;
  /** Values and their labels, which make it a menu. */
  options?: string[][];
}

/** An entry of a session's timeline. */
interface Mark {
  position: number;
  type: string;
  at: string;
  event_id?: string;
  thread_id?: string;
  stop_reason?: string;
  model_usage?: Record<string, number>;
  cost_nanodollars?: number;
}

/** A call that awaits something from outside. */
interface Ask {
  event_id: string;
  thread_id?: string;
  for: "confirmation" | "result" | "worker";
}

interface JSON {
  rawJSON(text: string): unknown;
}
