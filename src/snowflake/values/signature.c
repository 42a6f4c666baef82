/*
 * signature.c
 *		Match arguments with the parameters of a rule, as rule.h describes them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "compat.h"
#include "snowflake/values/parts.h"
#include "snowflake/values/signature.h"

typedef enum Kind
{
	KIND_CLASS,
	KIND_INTEGER, /* no wider than an int */
	KIND_ANY,
	KIND_UNTYPED,
	KIND_SAME,
	KIND_PART
} Kind;

typedef struct Parameter
{
	char *name; /* this and the next two may be NULL */
	char *if_absent;
	char *parts;
	Kind kind;
	SfClass class;
	Oid type; /* of a number, if that matters */
	bool is_constant;
	bool is_exact;
	bool is_sorted;
	bool repeats;
} Parameter;

/* An argument in its place.  The value is NULL if the parameter's default applies. */
typedef struct Binding
{
	const Parameter *parameter;
	SfValue *value;
} Binding;

static const Parameter kinds[] = {
	{"numeric", .class = SF_NUMBER, .type = NUMERICOID},
	{"int", .class = SF_NUMBER, .type = INT4OID},
	{"bigint", .class = SF_NUMBER, .type = INT8OID},
	{"int4", .kind = KIND_INTEGER},
	{"any", .kind = KIND_ANY},
	{"untyped", .kind = KIND_UNTYPED},
	{"same", .kind = KIND_SAME},
	{"part", .kind = KIND_PART},
};

static char *
take_word(const char **text)
{
	const char *word = *text + strspn(*text, " ");

	*text = word + strcspn(word, " ,");
	return pnstrdup(word, *text - word);
}

static void
set_kind(Parameter *parameter, char *word)
{
	char *parts = strchr(word, '(');

	if (parts != NULL)
	{
		parameter->parts = pnstrdup(parts + 1, strlen(parts) - 2);
		*parts = '\0';
	}
	for (int i = 0; i < lengthof(kinds); i++)
	{
		if (strcmp(word, kinds[i].name) != 0)
			continue;
		parameter->kind = kinds[i].kind;
		parameter->class = kinds[i].class;
		parameter->type = kinds[i].type;
		return;
	}
	while (strcmp(word, dt_sf_class_name(parameter->class)) != 0)
		if (++parameter->class == SF_NCLASSES)
			elog(ERROR, "unknown kind of parameter \"%s\"", word);
}

static Parameter *
take_parameter(const char **text)
{
	Parameter *parameter = palloc0(sizeof(Parameter));

	for (char *word = take_word(text); *word != '\0'; word = take_word(text))
	{
		if (word[strlen(word) - 1] == ':')
			parameter->name = pnstrdup(word, strlen(word) - 1);
		else if (strcmp(word, "constant") == 0)
			parameter->is_constant = true;
		else if (strcmp(word, "only") == 0)
			parameter->is_exact = true;
		else if (strcmp(word, "sorted") == 0)
			parameter->is_sorted = true;
		else if (strcmp(word, "...") == 0)
			parameter->repeats = true;
		else if (strcmp(word, "default") != 0)
			set_kind(parameter, word);
		else
		{
			const char *literal = *text + 1;

			*text = *literal == '\'' ? strchr(literal + 1, '\'') + 1 :
									   literal + strcspn(literal, " ,");
			parameter->if_absent = pnstrdup(literal, *text - literal);
		}
	}
	return parameter;
}

static List *
parameters_of(const SfRule *rule)
{
	List *parameters = NIL;

	for (const char *text = rule->parameters != NULL ? rule->parameters : ""; *text != '\0';
		 text += *text == ',')
		parameters = lappend(parameters, take_parameter(&text));
	return parameters;
}

bool
dt_sf_signature_takes_part(const SfRule *rule, int index)
{
	List *parameters = parameters_of(rule);

	return index < list_length(parameters) &&
		   ((Parameter *) list_nth(parameters, index))->kind == KIND_PART;
}

bool
dt_sf_signature_sorts(const SfRule *rule)
{
	foreach_ptr(Parameter, parameter, parameters_of(rule))
		if (parameter->is_sorted)
			return true;
	return false;
}

static List *
add_binding(List *bindings, const Parameter *parameter, SfValue *value)
{
	Binding *binding = palloc(sizeof(Binding));

	*binding = (Binding){parameter, value};
	return lappend(bindings, binding);
}

static SfValue *
find_labelled(const SfCall *call, const char *name)
{
	foreach_ptr(SfValue, value, name != NULL ? call->labelled : NIL)
		if (strcmp(value->name, name) == 0)
			return value;
	return NULL;
}

/* Returns false unless each argument has a parameter, and each parameter a value. */
static bool
bind_arguments(const SfRule *rule, const SfCall *call, List **bindings)
{
	int next = 0;
	int nlabelled = 0;

	*bindings = NIL;
	foreach_ptr(Parameter, parameter, parameters_of(rule))
	{
		SfValue *value = NULL;

		if (next < list_length(call->args))
			value = list_nth(call->args, next++);
		else if ((value = find_labelled(call, parameter->name)) != NULL)
			nlabelled++;
		else if (parameter->if_absent == NULL)
			return false;
		*bindings = add_binding(*bindings, parameter, value);
		while (parameter->repeats && next < list_length(call->args))
			*bindings = add_binding(*bindings, parameter, list_nth(call->args, next++));
	}
	return next == list_length(call->args) && nlabelled == list_length(call->labelled);
}

static char *
part_of(const SfValue *value)
{
	return value->constant != NULL ? dt_sf_part(value->constant) : NULL;
}

static int
cost_of(const Parameter *parameter, const SfValue *value)
{
	SfClass class = dt_sf_class(value);

	if ((parameter->is_constant && value->constant == NULL) ||
		(parameter->is_sorted && class == SF_VARIANT))
		return -1;
	if (parameter->kind == KIND_PART)
		return part_of(value) != NULL && (parameter->parts == NULL ||
										  dt_sf_is_listed(part_of(value), parameter->parts)) ?
				   0 :
				   -1;
	if (parameter->kind == KIND_INTEGER)
		return class == SF_NULL || value->type == INT2OID || value->type == INT4OID ? 0 : -1;

	/* A rule for the argument's own class is preferred. */
	if (parameter->kind != KIND_CLASS)
		return 1;
	if (parameter->is_exact && class != parameter->class && class != SF_NULL)
		return -1;
	return dt_sf_conversion_cost(value, parameter->class);
}

int
dt_sf_signature_cost(const SfRule *rule, const SfCall *call)
{
	List *bindings;
	int total = 0;

	if (!bind_arguments(rule, call, &bindings))
		return -1;
	foreach_ptr(Binding, binding, bindings)
	{
		int cost = binding->value != NULL ? cost_of(binding->parameter, binding->value) : 0;

		if (cost < 0)
			return -1;
		total += cost;
	}
	return total;
}

static SfValue *
converted(SfSite site, const Parameter *parameter, SfValue *value)
{
	if (parameter->kind == KIND_PART)
		return dt_sf_copy(&(SfValue){part_of(value), TEXTOID, .constant = part_of(value)});
	if (parameter->kind == KIND_CLASS || parameter->kind == KIND_INTEGER)
		value = dt_sf_convert(site,
							  value,
							  parameter->kind == KIND_CLASS ? parameter->class : SF_NUMBER);

	/* A literal of another class may have become an expression. */
	if (parameter->is_constant && value->constant == NULL)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("an argument of this call must be a constant of type %s",
					   dt_sf_type_name(value)),
				dt_sf_errposition(site));
	if (parameter->kind == KIND_CLASS && OidIsValid(parameter->type))
		value = dt_sf_cast(value, parameter->type);
	if (value->type == UNKNOWNOID && parameter->kind != KIND_UNTYPED)
		value = dt_sf_cast(value, TEXTOID);
	return parameter->is_sorted ? dt_sf_in_sort_order(value) : value;
}

List *
dt_sf_signature_arguments(const SfRule *rule, const SfCall *call)
{
	List *bindings;
	List *alike = NIL;
	List *args = NIL;
	int nalike = 0;

	(void) bind_arguments(rule, call, &bindings);
	foreach_ptr(Binding, binding, bindings)
	{
		if (binding->value == NULL)
			binding->value = dt_sf_same_as(call->site, binding->parameter->if_absent, NIL);
		if (binding->parameter->kind == KIND_SAME)
			alike = lappend(alike, binding->value);
	}
	if (alike != NIL)
		alike = dt_sf_unify(call->site, alike);
	foreach_ptr(Binding, binding, bindings)
	{
		SfValue *value = binding->parameter->kind == KIND_SAME ? list_nth(alike, nalike++) :
																 binding->value;

		value = converted(call->site, binding->parameter, value);
		args = lappend(args, dt_sf_named(value, binding->value->name));
	}
	return args;
}
