import {
  type DocumentNode,
  type ExecutableDefinitionNode,
  type FragmentDefinitionNode,
  GraphQLError,
  Kind,
  type OperationDefinitionNode,
  OperationTypeNode,
  parse,
  type Token,
  TokenKind,
  visit,
} from "graphql";

/** Parsing takes much time and memory, so a request whose documents are longer than this in total is not parsed. */
export const MAX_PARSED_LENGTH = 256 * 1024;

/**
 * Finds the word `mutation`. The text may be raw JSON that could not be parsed, where a line break before the word
 * appears as `\nmutation`. A word boundary alone would miss that, so such escapes are accepted before the word too.
 */
const KEYWORD = /(?:\b|\\[nrt]|\\u000[9ad])mutation\b/;

export interface Mutation {
  /** The names of the mutation's root fields. */
  readonly fields: readonly string[];
  /** The tokens of the operation, then those of its fragments in order of name, without spacing, commas and comments. */
  readonly tokens: readonly string[];
  readonly hasArguments: boolean;
}

/**
 * What a request runs. An `unreadable` request may still be valid, because a server may know syntax that this parser
 * does not.
 */
export type Selected = Mutation | "read" | "unreadable";

/** Returns the mutation that a request runs, or `read` if it runs a query or a subscription. */
export function select(query: string, operationName: string | undefined): Selected {
  // A document without the word `mutation` is a read. But text without a `{` is no document at all, and may be the name
  // of a mutation that is stored on the server.
  if (!KEYWORD.test(query)) return query.includes("{") ? "read" : "unreadable";
  const document = parsed(query);
  if (document === undefined) return "unreadable";
  const operations = document.definitions.filter((node) => node.kind === Kind.OPERATION_DEFINITION);
  const isMutation = ({ operation }: OperationDefinitionNode): boolean =>
    operation === OperationTypeNode.MUTATION;
  if (!operations.some(isMutation)) return "read";
  // If the document has just one operation, `operationName` is ignored, because some servers run that operation even if
  // the name does not match.
  const chosen =
    operations.length === 1 ? operations : operations.filter(({ name }) => name?.value === operationName);
  if (chosen.length !== 1) return "unreadable";
  if (!isMutation(chosen[0])) return "read";

  const definitions = document.definitions.filter((node) => node.kind === Kind.FRAGMENT_DEFINITION);
  const fragments = new Map(definitions.map((node) => [node.name.value, node]));
  return fragments.size < definitions.length ? "unreadable" : mutationOf(chosen[0], fragments);
}

/**
 * Whether arbitrary text may hold a GraphQL mutation. Returns false only if the text lacks the word `mutation`, or
 * parses as a read.
 */
export function mayHoldMutation(text: string): boolean {
  return KEYWORD.test(text) && select(text, undefined) !== "read";
}

function parsed(query: string): DocumentNode | undefined {
  try {
    return query.length > MAX_PARSED_LENGTH ? undefined : parse(query);
  } catch (error) {
    // The parser is recursive, so a deeply nested document overflows the stack with a RangeError.
    if (error instanceof GraphQLError || error instanceof RangeError) return undefined;
    throw error;
  }
}

type Fragments = ReadonlyMap<string, FragmentDefinitionNode>;

function mutationOf(operation: OperationDefinitionNode, fragments: Fragments): Mutation {
  let hasArguments = false;
  const used = new Set<ExecutableDefinitionNode>([operation]);
  for (const definition of used) {
    visit(definition, {
      Argument: () => {
        hasArguments = true;
      },
      FragmentSpread: ({ name }) => void used.add(fragments.get(name.value) ?? operation),
    });
  }
  const byName = [...fragments.keys()].sort().flatMap((name) => fragments.get(name) ?? []);
  const tokens = [operation, ...byName.filter((fragment) => used.has(fragment))].flatMap(tokensOf);
  return { fields: rootFieldsOf(operation, fragments), tokens, hasArguments };
}

function rootFieldsOf(operation: OperationDefinitionNode, fragments: Fragments): string[] {
  const fields = new Set<string>();
  const roots = new Set([operation.selectionSet]);
  for (const { selections } of roots) {
    for (const node of selections) {
      if (node.kind === Kind.FIELD) fields.add(node.name.value);
      else
        roots.add(
          ((node.kind === Kind.INLINE_FRAGMENT ? node : fragments.get(node.name.value)) ?? operation)
            .selectionSet,
        );
    }
  }
  // Clients add `__typename` by themselves, so it is no part of the mutation's name.
  if (fields.size > 1) fields.delete("__typename");
  return [...fields];
}

/**
 * Returns a definition's tokens. An operation's name is left out, because the name does not change what the operation
 * does. The `print` function of graphql-js is not used, because it takes quadratic time to indent its output.
 */
function tokensOf(definition: ExecutableDefinitionNode): string[] {
  const { loc, kind, name } = definition;
  const label = kind === Kind.OPERATION_DEFINITION ? name?.loc?.startToken : undefined;
  const tokens: string[] = [];
  for (let token = loc?.startToken ?? null; token && token !== loc?.endToken.next; token = token.next) {
    if (token !== label && token.kind !== TokenKind.COMMENT) tokens.push(textOf(token));
  }
  return tokens;
}

function textOf({ kind, value }: Token): string {
  return kind === TokenKind.STRING || kind === TokenKind.BLOCK_STRING ? `"${value}` : (value ?? kind);
}
