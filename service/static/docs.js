// Left alone, Swagger UI would send the description's address to a public validator.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#reference", deepLinking: true, validatorUrl: null });
