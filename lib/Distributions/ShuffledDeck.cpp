// Groups are seated in rows first, and then each expert in the rows that keep its group.
#include "Distributions/ShuffledDeck.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "Distributions/Shuffler.h"

namespace moegen {
namespace {

using Ints = std::vector<int>;

// Seats each guest in its quota of different rows, as cuckoo hashing does: a guest takes a seat in a random row, and
// if that is full, one of those who sat there must look again. Guests belong to parties, which each have their rows.
class Seating {
public:
  Seating(int rows, int seats, const std::vector<Ints> &rows_of_parties, Ints quotas, Shuffler &shuffler)
      : seats_(seats), party_size_(static_cast<int>(quotas.size() / rows_of_parties.size())),
        rows_of_parties_(rows_of_parties), quotas_(std::move(quotas)), shuffler_(shuffler), taken_(rows),
        guests_(std::size_t{1} * rows * seats), rows_without_(quotas_.size()) {
    seat_quotas();
    fill_empty_seats();
    for (int row = 0; row < rows; ++row)
      shuffler_.shuffle(seated_in(row));
  }

  [[nodiscard]] const Ints &guests() const { return guests_; }

private:
  // The last few seats take about rows * ln(rows) moves. Quotas that cannot be met would take for ever.
  static constexpr std::size_t kMostMovesPerSeat = 40;

  [[nodiscard]] const Ints &rows_of(int guest) const { return rows_of_parties_[guest / party_size_]; }
  std::span<int> seated_in(int row) { return std::span(guests_).subspan(std::size_t{1} * row * seats_, taken_[row]); }
  bool has(int row, int guest) { return std::ranges::count(seated_in(row), guest) > 0; }
  void seat(int row, int guest) { guests_[std::size_t{1} * row * seats_ + taken_[row]++] = guest; }

  // Such a guest would seldom hit on a row that it is not in yet, and so keeps a list of them.
  [[nodiscard]] bool is_in_most_rows(int guest) const {
    return std::size_t{2} * quotas_[guest] > rows_of(guest).size();
  }

  int row_without(int guest) {
    if (is_in_most_rows(guest))
      return shuffler_.take(rows_without_[guest]);
    while (true)
      if (const int row = rows_of(guest)[shuffler_.below(rows_of(guest).size())]; !has(row, guest))
        return row;
  }

  void seat_quotas() {
    std::deque<int> standing;
    for (int guest = 0; guest < std::ssize(quotas_); ++guest) {
      standing.insert(standing.end(), quotas_[guest], guest);
      if (is_in_most_rows(guest))
        rows_without_[guest] = rows_of(guest);
    }
    shuffler_.shuffle(standing);
    for (std::size_t moves = 0; !standing.empty() && moves < kMostMovesPerSeat * guests_.size(); ++moves) {
      const int guest = standing.front();
      standing.pop_front();
      const int row = row_without(guest);
      if (taken_[row] < seats_) {
        seat(row, guest);
        continue;
      }
      standing.push_back(std::exchange(seated_in(row)[shuffler_.below(seats_)], guest));
      if (is_in_most_rows(standing.back()))
        rows_without_[standing.back()].push_back(row);
    }
  }

  // Each goes to the guest who would then be least over its quota, in proportion.
  void fill_empty_seats() {
    std::vector<Ints> parties_of_rows(taken_.size());
    for (int party = 0; party < std::ssize(rows_of_parties_); ++party)
      for (const int row : rows_of_parties_[party])
        if (taken_[row] < seats_)
          parties_of_rows[row].push_back(party);
    Ints counts(quotas_.size());
    for (int row = 0; row < std::ssize(taken_); ++row)
      for (const int guest : seated_in(row))
        ++counts[guest];
    for (int row = 0; row < std::ssize(taken_); ++row)
      while (taken_[row] < seats_) {
        const int guest = least_over_quota(row, parties_of_rows[row], counts);
        ++counts[guest];
        seat(row, guest);
      }
  }

  int least_over_quota(int row, const Ints &parties, const Ints &counts) {
    int best = 0;
    double least = HUGE_VAL;
    for (const int party : parties)
      for (int guest = party * party_size_; guest < (party + 1) * party_size_; ++guest)
        if (const double over = (counts[guest] + 1) / (quotas_[guest] + 1e-9); over < least && !has(row, guest)) {
          best = guest;
          least = over;
        }
    return best;
  }

  int seats_;
  int party_size_;
  const std::vector<Ints> &rows_of_parties_;
  Ints quotas_;
  Shuffler &shuffler_;
  Ints taken_;
  Ints guests_;
  std::vector<Ints> rows_without_;
};

} // namespace

std::vector<std::int32_t> shuffled_deck(const DeckShape &shape, std::span<const float> shares, std::uint64_t seed) {
  Shuffler shuffler(seed);
  Quotas quotas = nearest_quotas(shape, shares);
  std::vector<Ints> all_rows = {Ints(shape.rows)};
  std::iota(all_rows[0].begin(), all_rows[0].end(), 0);
  const Ints kept = Seating(shape.rows, shape.groups_kept, all_rows, quotas.groups, shuffler).guests();

  std::vector<Ints> rows_of_groups(shape.groups);
  for (int seat = 0; seat < std::ssize(kept); ++seat)
    rows_of_groups[kept[seat]].push_back(seat / shape.groups_kept);
  // A group's own quota is all but certain to have been met.
  for (int expert = 0; expert < shape.experts; ++expert)
    quotas.experts[expert] =
        std::min(quotas.experts[expert], static_cast<int>(rows_of_groups[expert / shape.group_size()].size()));
  return Seating(shape.rows, shape.top_k, rows_of_groups, quotas.experts, shuffler).guests();
}

} // namespace moegen
