#include "conformance/probes/questions.h"

enum {
    MAX_NUMBER = 999999,
    BYTES_PER_TOKEN = 4, /* the notes have 4.1 to 4.5 in common vocabularies */
};

static const char *const questions[] = {
    "Explain why the sky is blue at noon and red at sunset.",
    "Write a Python function that merges two sorted lists, and explain it.",
    "Tell a story about a lighthouse keeper who finds a locked box.",
    "A train covers 180 km in two and a half hours. How fast is it? Show your steps.",
    "Draft a polite email that asks a landlord to mend a leaking tap.",
    "Compare living in a large city with living in a village.",
    "Explique en français comment préparer une soupe à l'oignon.",
    "What led to the fall of the Western Roman Empire?",
    "Write a short poem about the first frost of the year.",
    "How does a hash table deal with collisions?",
    "Plan a weekend in Lisbon for a family with two small children.",
    "My sourdough loaf came out flat and dense. What may have gone wrong?",
    "Write an SQL query for the five customers who spent the most last year.",
    "Argue that every school should teach music.",
    "Describe how a vaccine trains the immune system.",
    "You are a ship's cook. Introduce yourself to the new crew.",
    "Erkläre auf Deutsch, warum es Jahreszeiten gibt.",
    "List some ways to save water at home, with a reason for each.",
    "What is inflation, and why do central banks care about it?",
    "Write a review of a restaurant where the food was good and the service slow.",
    "Prove that the sum of two odd numbers is even.",
    "Give advice to someone who is training for a first marathon.",
    "Write a shell script that renames every photo in a folder by its date.",
    "Describe a market in the rain, as a novelist would.",
};

static const char *const tasks[] = {
    "Write a letter to a friend about the people in these notes.",
    "Tell a story about the person in the first note.",
    "What do these notes say about life in these towns? Answer at length.",
    "Give advice to three of these people, with your reasons.",
};

static const char *const people[] = {"Maria", "Peter", "Anna", "Omar",  "Grace", "Henry",
                                     "Laura", "David", "Sara", "Louis", "Emma",  "Victor"};
static const char *const trades[] = {"baker",  "teacher", "farmer",  "nurse", "carpenter",
                                     "sailor", "painter", "student", "driver"};
static const char *const towns[] = {"Boston", "Dublin", "Madrid", "Vienna", "Sydney",
                                    "Cairo",  "Denver", "Geneva", "Glasgow"};
static const char *const deeds[] = {
    "repaired an old wooden bridge",   "opened a small shop near the station",
    "lost a letter from the bank",     "planted apple trees along the road",
    "taught the children to swim",     "sold a piano to a stranger",
    "found a map under the floor",     "argued with the mayor about taxes",
    "cooked dinner for forty guests",  "walked to the coast and back",
    "started writing a family history"};
static const char *const times[] = {
    "before the winter came",        "while the river was high",  "after a long illness",
    "during the summer festival",    "because nobody else would", "with help from the neighbours",
    "although the money had run out"};

#define ANY(check, list) (list)[check_random((check), 0, COUNT_OF(list) - 1)]

char *question_short(struct check_context *check, int32_t index)
{
    return text_format("Task %d. %s", (int)check_random(check, 1, MAX_NUMBER),
                       questions[(size_t)index % COUNT_OF(questions)]);
}

char *question_notes(struct check_context *check, int32_t tokens)
{
    struct buffer notes = {0};
    buffer_printf(&notes, "Notebook %d.\n", (int)check_random(check, 1, MAX_NUMBER));
    while (notes.length < (size_t)tokens * BYTES_PER_TOKEN) {
        buffer_printf(&notes, "%s, a %s from %s, %s %s.\n", ANY(check, people), ANY(check, trades),
                      ANY(check, towns), ANY(check, deeds), ANY(check, times));
    }
    return buffer_take(&notes);
}

char *question_about(const char *notes, int32_t index)
{
    return text_format("%s\n%s", notes, tasks[(size_t)index % COUNT_OF(tasks)]);
}
