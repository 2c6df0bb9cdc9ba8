openapi: 3.0.3
info:
  title: dealias
  version: "1"
  description: |
    Removes in-place writes and view aliasing from `torch.export` programs.
    Every error is an RFC 9457 document with a stable `code`.
security:
  - {}
  - token: []
paths:
  /v1/compile:
    post:
      operationId: compile
      summary: Compile a program
      description: |
        The body is recognised by its content, whatever the `Content-Type`. It may be in gzip, and
        its text in UTF-8 or UTF-16. An option in the query wins over the same in an envelope.
      parameters:
        - name: target
          in: query
          schema: {$ref: "#/components/schemas/TargetName"}
        - name: passes
          in: query
          description: Run just these. With none, the program is only read and written.
          explode: false
          allowEmptyValue: true
          schema: {type: array, items: {$ref: "#/components/schemas/PassName"}}
        - name: skip
          in: query
          description: Leave these out.
          explode: false
          allowEmptyValue: true
          schema: {type: array, items: {$ref: "#/components/schemas/PassName"}}
        - name: print_after
          in: query
          description: Passes whose reports get a `listing`; with `input`, so does `before`.
          explode: false
          allowEmptyValue: true
          schema:
            type: array
            items:
              anyOf:
                - $ref: "#/components/schemas/PassName"
                - {type: string, enum: [input, all]}
        - name: output
          in: query
          schema: {$ref: "#/components/schemas/Output"}
        - name: metadata
          in: query
          schema: {$ref: "#/components/schemas/Metadata"}
        - name: verify
          in: query
          description: Also compare the answer with the request for meaning.
          schema: {type: boolean, default: false}
        - name: op_schema
          in: query
          description: The schema of a custom operator. May be repeated.
          schema:
            type: array
            items: {type: string, example: "mylib::update(Tensor(a!) cache, Tensor x) -> ()"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              anyOf:
                - $ref: "#/components/schemas/Program"
                - $ref: "#/components/schemas/Envelope"
          application/octet-stream:
            schema: {type: string, format: binary, description: A .pt2 archive.}
      responses:
        "200":
          description: The answer, in the form that `output` names.
          headers:
            Server-Timing:
              description: Milliseconds in the queue, in each pass and in each other stage.
              required: true
              schema: {type: string}
            X-Request-Id: {$ref: "#/components/headers/RequestId"}
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Answer"
                  - $ref: "#/components/schemas/Program"
                  - $ref: "#/components/schemas/Diagnostics"
                  - $ref: "#/components/schemas/SeveralDiagnostics"
            application/zip:
              schema:
                type: string
                format: binary
                description: The archive, with its diagnostics in `extra/dealias.json`.
            text/plain:
              schema: {type: string, description: A listing.}
        "400": {$ref: "#/components/responses/Malformed"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "408": {$ref: "#/components/responses/OverLimit"}
        "413": {$ref: "#/components/responses/OverLimit"}
        "415": {$ref: "#/components/responses/Malformed"}
        "422": {$ref: "#/components/responses/Refused"}
        "429": {$ref: "#/components/responses/TryAgain"}
        "500": {$ref: "#/components/responses/OurFault"}
        "503": {$ref: "#/components/responses/TryAgain"}
  /v1/targets:
    get:
      operationId: targets
      summary: List the targets and their passes
      responses:
        "200":
          description: The targets, each with its passes in the order in which they run.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Targets"}
        "401": {$ref: "#/components/responses/Unauthorized"}
  /healthz:
    get:
      operationId: health
      summary: Whether the daemon is alive
      security: []
      responses:
        "200": {$ref: "#/components/responses/Well"}
  /readyz:
    get:
      operationId: readiness
      summary: Whether the daemon takes work
      security: []
      responses:
        "200": {$ref: "#/components/responses/Well"}
        "503": {$ref: "#/components/responses/TryAgain"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200":
          description: The text format, version 0.0.4.
          content:
            text/plain:
              schema: {type: string}
        "401": {$ref: "#/components/responses/Unauthorized"}
  /openapi.yaml:
    get:
      operationId: description
      summary: This description
      security: []
      responses:
        "200":
          description: OpenAPI 3.0.
          content:
            application/yaml: {}
  /:
    get:
      operationId: page
      summary: The web page
      security: []
      responses:
        "200":
          description: One self-contained file.
          content:
            text/html:
              schema: {type: string}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: Required if the daemon was started with `--token-file`.
  headers:
    RequestId:
      description: The request's own, if it is a plain word of up to 64 characters; else a new one.
      required: true
      schema: {type: string}
  responses:
    Well:
      description: It is.
      content:
        application/json:
          schema:
            type: object
            required: [status, version]
            properties:
              status: {type: string, enum: [ok]}
              version: {type: string}
    Malformed:
      description: Not an export program, an inconsistent one, or a bad option or header.
      content: &problem
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}
    Unauthorized:
      description: The bearer token is missing or wrong.
      content: *problem
    OverLimit:
      description: The request is too large or arrives too slowly.
      content: *problem
    Refused:
      description: A valid program that cannot be rewritten rightly.
      content: *problem
    TryAgain:
      description: The daemon is busy or draining, or the request ran past a deadline.
      headers:
        Retry-After:
          description: Seconds.
          required: true
          schema: {type: integer, minimum: 1}
      content: *problem
    OurFault:
      description: dealias made a mistake, and returns no program.
      content: *problem
  schemas:
    TargetName:
      type: string
      enum: [functional, opaque, executorch, vulkan]
      default: opaque
    PassName:
      type: string
      enum:
        - functionalize
        - forward-writes
        - simplify-views
        - fold-bitcasts
        - cse
        - dce
        - views-to-copies
        - elide-view-copies
        - remove-scalar-reads
        - legalize
    Output:
      type: string
      enum: [full, program, diagnostics, text]
      default: full
    Metadata:
      description: With `strip`, the answer holds no stack traces or local paths.
      type: string
      enum: [keep, strip]
      default: keep
    Program:
      description: The `models/model.json` of a .pt2 archive, in schema version 8.
      type: object
      required: [graph_module, schema_version]
      properties:
        graph_module: {type: object}
        schema_version: {type: object}
    Envelope:
      description: A program with what else is known of it. It may hold any query option.
      type: object
      required: [program]
      properties:
        program: {$ref: "#/components/schemas/Program"}
        op_schemas: {type: array, items: {type: string}}
        shared_state:
          description: Parameters and buffers that share storage. A write to one is refused.
          type: array
          items: {type: string}
        target: {$ref: "#/components/schemas/TargetName"}
        output: {$ref: "#/components/schemas/Output"}
        metadata: {$ref: "#/components/schemas/Metadata"}
        verify: {type: boolean}
    Answer:
      type: object
      required: [program, diagnostics]
      properties:
        program: {$ref: "#/components/schemas/Program"}
        diagnostics: {$ref: "#/components/schemas/Diagnostics"}
    Diagnostics:
      type: object
      required: [target, before, after, mutated_inputs, passes]
      properties:
        target: {$ref: "#/components/schemas/TargetName"}
        before: {$ref: "#/components/schemas/Summary"}
        after: {$ref: "#/components/schemas/Summary"}
        mutated_inputs:
          type: array
          items:
            type: object
            required: [kind, name]
            properties:
              kind: {type: string}
              name: {type: string}
        passes: {type: array, items: {$ref: "#/components/schemas/PassReport"}}
        verification:
          type: object
          required: [verdict]
          properties:
            verdict: {type: string, enum: [proved, sampled, unknown]}
            elements:
              type: number
              description: Under `sampled`, those of all operands, outputs and written inputs.
            elements_followed: {type: number, description: How many of them were followed.}
            reason: {type: string}
    SeveralDiagnostics:
      description: Of an archive with several programs, by the program's name.
      type: object
      required: [programs]
      properties:
        programs:
          type: object
          additionalProperties: {$ref: "#/components/schemas/Diagnostics"}
    Summary:
      type: object
      required: [nodes, writes, views, copied_bytes]
      properties:
        nodes: {$ref: "#/components/schemas/Count"}
        writes: {$ref: "#/components/schemas/Count"}
        views: {$ref: "#/components/schemas/Count"}
        copied_bytes: {$ref: "#/components/schemas/Count"}
        listing: {type: string}
    PassReport:
      type: object
      required: [name, nodes_before, nodes_after, counters, remarks, remarks_omitted]
      properties:
        name: {$ref: "#/components/schemas/PassName"}
        nodes_before: {$ref: "#/components/schemas/Count"}
        nodes_after: {$ref: "#/components/schemas/Count"}
        copied_bytes_after: {$ref: "#/components/schemas/Count"}
        counters: {type: object, additionalProperties: {$ref: "#/components/schemas/Count"}}
        remarks: {type: array, items: {$ref: "#/components/schemas/Remark"}}
        remarks_omitted: {$ref: "#/components/schemas/Count"}
        listing: {type: string}
    Remark:
      type: object
      required: [kind, code, message]
      properties:
        kind: {type: string, enum: [applied, missed, warning]}
        code: {type: string}
        node: {type: string}
        source: {type: string, example: "model.py:41"}
        message: {type: string}
    Count: {type: integer, minimum: 0}
    Targets:
      type: object
      required: [default, targets]
      properties:
        default: {$ref: "#/components/schemas/TargetName"}
        targets:
          type: array
          items:
            type: object
            required: [name, description, passes]
            properties:
              name: {$ref: "#/components/schemas/TargetName"}
              description: {type: string}
              passes:
                type: array
                items:
                  type: object
                  required: [name, description]
                  properties:
                    name: {$ref: "#/components/schemas/PassName"}
                    description: {type: string}
    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {type: string, description: Stable between releases., example: unknown_operator}
        detail: {type: string, description: What is wrong and what to do.}
        offset: {type: integer, description: In bytes of the JSON text as UTF-8.}
        pointer: {type: string, description: RFC 6901.}
        node: {type: string}
        source: {type: string, example: "model.py:41"}
