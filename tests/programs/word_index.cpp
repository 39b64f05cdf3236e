// word_index SECONDS: indexes and searches generated text, in the template-heavy style that makes C++ hard to profile.
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <iostream>
#include <iterator>
#include <map>
#include <memory>
#include <numeric>
#include <queue>
#include <random>
#include <regex>
#include <set>
#include <sstream>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace words
{

using Document = std::vector<std::string>;
using Index = std::unordered_map<std::string, std::set<size_t>>;

std::string write_text(std::mt19937 &random)
{
	std::ostringstream text;
	std::geometric_distribution<int> letter(0.25);
	for (int word = 0; word < 200; word++) {
		std::generate_n(std::ostream_iterator<char>(text), 2 + random() % 4,
				[&] { return static_cast<char>('a' + letter(random) % 26); });
		text << (word % 9 ? " " : ", ") << (word % 31 ? std::string() : std::to_string(random() % 2000) + " ");
	}
	return text.str();
}

Document split(const std::string &text)
{
	static const std::regex word("[a-z]+|[0-9]{1,4}");
	return { std::sregex_token_iterator(text.begin(), text.end(), word), {} };
}

size_t distance(const std::string &a, const std::string &b)
{
	std::vector<size_t> row(b.size() + 1);
	std::iota(row.begin(), row.end(), 0);
	for (char letter : a) {
		size_t diagonal = row[0]++;
		for (size_t i = 1; i < row.size(); i++)
			diagonal = std::exchange(
				row[i], std::min({ row[i] + 1, row[i - 1] + 1, diagonal + (letter != b[i - 1]) }));
	}
	return row.back();
}

struct Query;
struct Either {
	std::shared_ptr<Query> left, right;
};
struct Query {
	std::variant<std::string, Either> form;
};

std::shared_ptr<Query> invent_query(const Document &vocabulary, std::mt19937 &random, int depth)
{
	if (!depth)
		return std::make_shared<Query>(Query{ vocabulary[random() % vocabulary.size()] });
	return std::make_shared<Query>(Query{
		Either{ invent_query(vocabulary, random, depth - 1), invent_query(vocabulary, random, depth - 1) } });
}

struct Search {
	const Index &index;

	std::set<size_t> operator()(const std::string &wanted) const
	{
		std::set<size_t> found;
		for (const auto &[word, documents] : index)
			if (distance(word, wanted) <= 1)
				found.insert(documents.begin(), documents.end());
		return found;
	}

	std::set<size_t> operator()(const Either &either) const
	{
		auto found = std::visit(*this, either.left->form);
		found.merge(std::visit(*this, either.right->form));
		return found;
	}
};

size_t round(std::mt19937 &random)
{
	Index index;
	std::map<std::string, double> weights;
	Document all;
	for (size_t number = 0; number < 12; number++) {
		Document document = split(write_text(random));
		for (const auto &word : document) {
			index[word].insert(number);
			weights[word] += 1.0 / document.size();
		}
		all.insert(all.end(), document.begin(), document.end());
	}
	std::function<bool(const std::string &, const std::string &)> lighter = [&](const auto &a, const auto &b) {
		return weights.at(a) < weights.at(b);
	};
	std::stable_sort(all.begin(), all.begin() + 600, lighter);
	std::priority_queue<std::string> last(all.begin(), all.end());
	return std::visit(Search{ index }, invent_query(all, random, 3)->form).size() + last.top().size();
}

} // namespace words

int main(int argc, char **argv)
{
	static std::mt19937 random(1);
	size_t total = 0;
	while (std::clock() < (argc > 1 ? std::atof(argv[1]) : 1) * CLOCKS_PER_SEC)
		total += words::round(random);
	std::cout << total << '\n';
}
